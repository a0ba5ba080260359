//! The C type `long double`, in which R adds up its plain loops.
//!
//! On x86-64 that is the x87's, with a mantissa of 64 bits, and `extended.cuh` has the same for the
//! card. Elsewhere it is taken to be a double.

pub use native::Extended;

impl Default for Extended {
    fn default() -> Self {
        Self::of(0.0)
    }
}

#[cfg(target_arch = "x86_64")]
mod native {
    /// Runs instructions that leave the x87's stack as empty as they found it.
    macro_rules! x87 {
        ($($arguments:tt)+) => {
            std::arch::asm!(
                $($arguments)+
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        };
    }

    #[derive(Clone, Copy)]
    #[repr(C)]
    pub struct Extended([u64; 2]);

    macro_rules! operator {
        ($trait:ident, $method:ident, $instruction:literal) => {
            impl std::ops::$trait for Extended {
                type Output = Self;

                fn $method(mut self, other: Self) -> Self {
                    // SAFETY: both values have ten bytes.
                    unsafe {
                        x87!(
                            "fld tbyte ptr [{a}]", "fld tbyte ptr [{b}]", $instruction,
                            "fstp tbyte ptr [{a}]",
                            a = in(reg) &raw mut self, b = in(reg) &raw const other,
                        );
                    }
                    self
                }
            }
        };
    }
    operator!(Add, add, "faddp st(1), st");
    operator!(Mul, mul, "fmulp st(1), st");
    operator!(Div, div, "fdivp st(1), st");

    impl Extended {
        pub fn of(value: f64) -> Self {
            let mut wide = Self([0; 2]);
            // SAFETY: the two values have the sizes that are named.
            unsafe {
                x87!(
                    "fld qword ptr [{from}]", "fstp tbyte ptr [{to}]",
                    from = in(reg) &raw const value, to = in(reg) &raw mut wide,
                );
            }
            wide
        }

        pub fn narrowed(self) -> f64 {
            let mut value = 0.0;
            // SAFETY: as above.
            unsafe {
                x87!(
                    "fld tbyte ptr [{from}]", "fstp qword ptr [{to}]",
                    from = in(reg) &raw const self, to = in(reg) &raw mut value,
                );
            }
            value
        }

        /// `(self / divisor).narrowed()`, without a trip through memory in between.
        pub fn over(&self, divisor: f64) -> f64 {
            let mut value = divisor;
            // SAFETY: as above.
            unsafe {
                x87!(
                    "fld tbyte ptr [{from}]", "fdiv qword ptr [{value}]", "fstp qword ptr [{value}]",
                    from = in(reg) self, value = in(reg) &raw mut value,
                );
            }
            value
        }

        pub fn is_zero(self) -> bool {
            self.0[0] == 0
        }

        pub fn sqrt(mut self) -> Self {
            // SAFETY: the value has ten bytes.
            unsafe {
                x87!("fld tbyte ptr [{a}]", "fsqrt", "fstp tbyte ptr [{a}]", a = in(reg) &raw mut self,);
            }
            self
        }

        /// Adds each value less the `centre`, in order.
        pub fn add_about(&mut self, values: &[f64], centre: Self) {
            // SAFETY: the index runs from minus the length to zero, counted from the end.
            unsafe {
                x87!(
                    "fld tbyte ptr [{centre}]", "fld tbyte ptr [{sum}]",
                    "neg {at}", "jz 3f",
                    "2:",
                    "fld qword ptr [{end} + 8 * {at}]", "fsub st, st(2)", "faddp st(1), st",
                    "inc {at}", "jnz 2b",
                    "3:",
                    "fstp tbyte ptr [{sum}]", "fstp st(0)",
                    sum = in(reg) self, centre = in(reg) &raw const centre,
                    end = in(reg) values.as_ptr_range().end, at = inout(reg) values.len() => _,
                );
            }
        }

        /// Adds the products of the deviations of `x` from its centre with those of four columns
        /// from theirs, in order. Four sums keep the processor busy while each waits for its last.
        pub fn add_products(
            sums: &mut [Self; 4],
            (x, centre): (&[f64], f64),
            (ys, centres): ([&[f64]; 4], [f64; 4]),
        ) {
            let [a, b, c, d] = ys.map(|y| y[..x.len()].as_ptr_range().end);
            // SAFETY: as above, and all five columns have that length. The sums are 16 bytes apart.
            unsafe {
                x87!(
                    "fld tbyte ptr [{sums} + 48]", "fld tbyte ptr [{sums} + 32]",
                    "fld tbyte ptr [{sums} + 16]", "fld tbyte ptr [{sums}]",
                    "neg {at}", "jz 3f",
                    "2:",
                    "fld qword ptr [{x} + 8 * {at}]", "fsub qword ptr [{centre}]",
                    "fld qword ptr [{a} + 8 * {at}]", "fsub qword ptr [{centres}]",
                    "fmul st, st(1)", "faddp st(2), st",
                    "fld qword ptr [{b} + 8 * {at}]", "fsub qword ptr [{centres} + 8]",
                    "fmul st, st(1)", "faddp st(3), st",
                    "fld qword ptr [{c} + 8 * {at}]", "fsub qword ptr [{centres} + 16]",
                    "fmul st, st(1)", "faddp st(4), st",
                    "fld qword ptr [{d} + 8 * {at}]", "fsub qword ptr [{centres} + 24]",
                    "fmulp st(1), st", "faddp st(4), st",
                    "inc {at}", "jnz 2b",
                    "3:",
                    "fstp tbyte ptr [{sums}]", "fstp tbyte ptr [{sums} + 16]",
                    "fstp tbyte ptr [{sums} + 32]", "fstp tbyte ptr [{sums} + 48]",
                    sums = in(reg) sums, centre = in(reg) &raw const centre,
                    centres = in(reg) &raw const centres, x = in(reg) x.as_ptr_range().end,
                    a = in(reg) a, b = in(reg) b, c = in(reg) c, d = in(reg) d,
                    at = inout(reg) x.len() => _,
                );
            }
        }

        /// Adds the products of two columns' deviations from their centres, in order: those of one
        /// with the other, and then of each with itself.
        pub fn add_moments(sums: &mut [Self; 3], [x, y]: [&[f64]; 2], centres: [Self; 2]) {
            // SAFETY: as above.
            unsafe {
                x87!(
                    "fld tbyte ptr [{centres} + 16]", "fld tbyte ptr [{centres}]",
                    "fld tbyte ptr [{sums} + 32]", "fld tbyte ptr [{sums} + 16]",
                    "fld tbyte ptr [{sums}]",
                    "neg {at}", "jz 3f",
                    "2:",
                    "fld qword ptr [{x} + 8 * {at}]", "fsub st, st(4)",
                    "fld qword ptr [{y} + 8 * {at}]", "fsub st, st(6)",
                    "fld st(0)", "fmul st, st(2)", "faddp st(3), st",
                    "fmul st, st(0)", "faddp st(4), st",
                    "fmul st, st(0)", "faddp st(2), st",
                    "inc {at}", "jnz 2b",
                    "3:",
                    "fstp tbyte ptr [{sums}]", "fstp tbyte ptr [{sums} + 16]",
                    "fstp tbyte ptr [{sums} + 32]", "fstp st(0)", "fstp st(0)",
                    sums = in(reg) sums, centres = in(reg) &raw const centres,
                    x = in(reg) x.as_ptr_range().end, y = in(reg) y[..x.len()].as_ptr_range().end,
                    at = inout(reg) x.len() => _,
                );
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod native {
    #[derive(Clone, Copy)]
    pub struct Extended(f64);

    macro_rules! operator {
        ($trait:ident, $method:ident) => {
            impl std::ops::$trait for Extended {
                type Output = Self;

                fn $method(self, other: Self) -> Self {
                    Self(std::ops::$trait::$method(self.0, other.0))
                }
            }
        };
    }
    operator!(Add, add);
    operator!(Mul, mul);
    operator!(Div, div);

    impl Extended {
        pub fn of(value: f64) -> Self {
            Self(value)
        }

        pub fn narrowed(self) -> f64 {
            self.0
        }

        pub fn over(&self, divisor: f64) -> f64 {
            self.0 / divisor
        }

        pub fn is_zero(self) -> bool {
            self.0 == 0.0
        }

        pub fn sqrt(self) -> Self {
            Self(self.0.sqrt())
        }

        pub fn add_about(&mut self, values: &[f64], centre: Self) {
            values.iter().for_each(|value| self.0 += value - centre.0);
        }

        fn add_product(&mut self, (x, x_centre): (&[f64], f64), (y, y_centre): (&[f64], f64)) {
            x.iter().zip(y).for_each(|(x, y)| self.0 += (x - x_centre) * (y - y_centre));
        }

        pub fn add_products(sums: &mut [Self; 4], x: (&[f64], f64), ys: ([&[f64]; 4], [f64; 4])) {
            (0..4).for_each(|k| sums[k].add_product(x, (ys.0[k], ys.1[k])));
        }

        pub fn add_moments(sums: &mut [Self; 3], columns: [&[f64]; 2], centres: [Self; 2]) {
            let [x, y] = [0, 1].map(|k| (columns[k], centres[k].0));
            sums.iter_mut()
                .zip([(x, y), (x, x), (y, y)])
                .for_each(|(s, (a, b))| s.add_product(a, b));
        }
    }
}
