//! What `R/fusion-*.R` cannot do in R: run the user's code with none of our frames around it, look
//! at a variable without forcing it, and change an instruction of byte code.
//!
//! The user's code may jump, so nothing here holds anything that needs dropping.

use extendr_api::prelude::*;
use extendr_ffi::backports::get_parent_env;
use extendr_ffi::{
    ALTREP, CAR, CDR, INTEGER, R_EmptyEnv, R_ExternalPtrProtected, R_MakeExternalPtr, R_MissingArg,
    R_NilValue, Rf_allocVector, Rf_install, Rf_protect, Rf_unprotect, Rf_xlength, SET_VECTOR_ELT,
    SEXP, SEXPTYPE, TYPEOF, VECTOR_ELT,
};

#[allow(improper_ctypes, reason = "SEXP is an opaque pointer")]
unsafe extern "C" {
    static R_UnboundValue: SEXP;
    fn Rf_eval(code: SEXP, env: SEXP) -> SEXP;
    fn Rf_lang2(f: SEXP, a: SEXP) -> SEXP;
    fn Rf_ScalarLogical(value: i32) -> SEXP;
    fn Rf_findVarInFrame(env: SEXP, name: SEXP) -> SEXP;
    fn R_existsVarInFrame(env: SEXP, name: SEXP) -> i32;
    fn R_BindingIsActive(name: SEXP, env: SEXP) -> i32;
    fn R_BytecodeExpr(code: SEXP) -> SEXP;
    fn R_MakeWeakRef(key: SEXP, value: SEXP, finalizer: SEXP, on_exit: i32) -> SEXP;
    fn R_WeakRefKey(reference: SEXP) -> SEXP;
    fn REFCNT(x: SEXP) -> i32;
    fn PRCODE(promise: SEXP) -> SEXP;
    fn PRENV(promise: SEXP) -> SEXP;
    fn PRVALUE(promise: SEXP) -> SEXP;
    fn SET_PRCODE(promise: SEXP, code: SEXP);
}

/// For `.External2(driver, subject)`. See `begin_drive()` for what is asked and answered.
unsafe extern "C" fn drive(_: SEXP, _: SEXP, arguments: SEXP, env: SEXP) -> SEXP {
    // SAFETY: all that is allocated is protected, and R unwinds its protections when it jumps.
    unsafe {
        let (begin, subject) = (R_ExternalPtrProtected(CAR(arguments)), CAR(CDR(arguments)));
        let advance = Rf_protect(Rf_eval(Rf_protect(Rf_lang2(begin, subject)), env));
        // Each value is lent in a list of its own, and taken back, so that R need not copy it
        // later.
        let lend = |value: SEXP| {
            let is_temporary = REFCNT(Rf_protect(value)) == 0 && ALTREP(value) == 0;
            let holder = Rf_protect(Rf_allocVector(SEXPTYPE::VECSXP, 2));
            SET_VECTOR_ELT(holder, 0, value);
            SET_VECTOR_ELT(holder, 1, Rf_ScalarLogical(is_temporary.into()));
            holder
        };
        let (mut holder, mut protected) = (R_NilValue, 2);
        loop {
            let request = Rf_protect(Rf_eval(Rf_protect(Rf_lang2(advance, holder)), env));
            let (code, lent) = (VECTOR_ELT(request, 0), VECTOR_ELT(request, 1));
            protected += 2;
            if lent == R_NilValue {
                holder = lend(Rf_eval(code, env));
                protected += 2;
                continue;
            }
            let is_value = TYPEOF(code) == SEXPTYPE::VECSXP;
            let result =
                Rf_protect(if is_value { VECTOR_ELT(code, 0) } else { Rf_eval(code, env) });
            (0..Rf_xlength(lent))
                .for_each(|k| _ = SET_VECTOR_ELT(VECTOR_ELT(lent, k), 0, R_NilValue));
            Rf_unprotect(protected + 1);
            return result;
        }
    }
}

/// What `.Call()` and `.External()` take for a routine, which keeps another object alive.
pub fn callable(routine: *mut std::ffi::c_void, kept: &Robj) -> Robj {
    // SAFETY: R takes a pointer with this tag for the address of a routine.
    unsafe {
        let tag = Rf_install(c"native symbol".as_ptr());
        Robj::from_sexp(R_MakeExternalPtr(routine, tag, kept.get()))
    }
}

#[extendr]
fn native_driver(begin: Robj) -> Robj {
    callable(drive as *mut _, &begin)
}

/// What a name is bound to, or null for an active binding or none.
unsafe fn binding(name: SEXP, mut env: SEXP) -> SEXP {
    // SAFETY: the caller gives a symbol and an environment, and no binding's function is called.
    unsafe {
        while env != R_EmptyEnv && R_existsVarInFrame(env, name) == 0 {
            env = get_parent_env(env);
        }
        let is_plain = env != R_EmptyEnv && R_BindingIsActive(name, env) == 0;
        if is_plain { Rf_findVarInFrame(env, name) } else { R_NilValue }
    }
}

/// The value of a variable, or else the promise at the end of those that only pass it on.
unsafe fn resolved(name: SEXP, env: SEXP) -> SEXP {
    // SAFETY: as above, and each object is read as its own type.
    unsafe {
        let mut found = binding(name, env);
        // A default may name itself.
        for _ in 0..100 {
            if TYPEOF(found) != SEXPTYPE::PROMSXP {
                break;
            }
            let code = R_BytecodeExpr(PRCODE(found));
            found = match TYPEOF(code) {
                _ if PRVALUE(found) != R_UnboundValue => PRVALUE(found),
                SEXPTYPE::SYMSXP => binding(code, PRENV(found)),
                SEXPTYPE::LANGSXP => break,
                _ => code,
            };
        }
        if found == R_MissingArg { R_NilValue } else { found }
    }
}

/// The value of a variable if evaluating it would run no code, and otherwise `NULL`.
#[extendr]
fn native_peek(name: Symbol, env: Environment) -> Robj {
    // SAFETY: the types are checked.
    unsafe {
        let found = resolved(name.get(), env.get());
        Robj::from_sexp(if TYPEOF(found) == SEXPTYPE::PROMSXP { R_NilValue } else { found })
    }
}

/// The call that a variable still waits to evaluate and its environment, or `NULL`.
#[extendr]
fn native_promise(name: Symbol, env: Environment) -> Robj {
    // SAFETY: the types are checked, and the variable keeps the promise alive.
    unsafe {
        let found = resolved(name.get(), env.get());
        if TYPEOF(found) != SEXPTYPE::PROMSXP {
            return ().into();
        }
        let parts = [R_BytecodeExpr(PRCODE(found)), PRENV(found)];
        List::from_values(parts.map(|part| Robj::from_sexp(part))).into()
    }
}

/// Has a variable that still waits for a call run `code` instead.
#[extendr]
fn native_set_promise(name: Symbol, env: Environment, code: Robj) {
    // SAFETY: the types are checked.
    unsafe {
        let found = resolved(name.get(), env.get());
        if TYPEOF(found) == SEXPTYPE::PROMSXP {
            SET_PRCODE(found, code.get());
        }
    }
}

#[extendr]
fn native_weak_reference(code: Robj) -> Robj {
    // SAFETY: the R side gives byte code, which may be a key.
    unsafe { Robj::from_sexp(R_MakeWeakRef(code.get(), R_NilValue, R_NilValue, 0)) }
}

/// Sends some byte code through a site's detour, or not. Says whether that changed anything, or
/// `None` if the code is gone. The `switch` is as `finish_code()` makes it.
///
/// One whole instruction changes places with another. An interpreter that is within the first has
/// read its operands already.
unsafe fn arm(switch: SEXP, is_armed: bool) -> Option<bool> {
    // SAFETY: byte code is a pair whose first member has a word for each opcode and each operand.
    unsafe {
        let code = R_WeakRefKey(VECTOR_ELT(switch, 0));
        (TYPEOF(code) == SEXPTYPE::BCODESXP).then_some(())?;
        let len = Rf_xlength(CAR(code)) as usize * size_of::<i32>() / size_of::<usize>();
        let words = std::slice::from_raw_parts_mut(INTEGER(CAR(code)).cast::<usize>(), len);
        let [first, width, jump] =
            [0, 1, 2].map(|k| *INTEGER(VECTOR_ELT(switch, 1)).add(k) as usize);
        let (main, detour) = words.split_at_mut(jump);
        let changes = (main[first] == detour[0]) != is_armed;
        if changes {
            main[first..][..width].swap_with_slice(&mut detour[2..][..width]);
        }
        Some(changes)
    }
}

#[extendr]
fn native_arm(switches: List, is_armed: bool) -> Logicals {
    // SAFETY: the R side gives switches.
    let change = |k| unsafe { arm(VECTOR_ELT(switches.get(), k as isize), is_armed) };
    let changes: Vec<_> = (0..switches.len()).map(change).collect();
    changes.into_iter().map(|change| change.map_or(Rbool::na(), Rbool::from)).collect()
}

extendr_module! {
    mod sites;
    fn native_driver;
    fn native_peek;
    fn native_promise;
    fn native_set_promise;
    fn native_weak_reference;
    fn native_arm;
}
