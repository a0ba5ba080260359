//! Enums that cross into other languages. R gives a value by its name, and a kernel is compiled
//! with a declaration made from the same definition.

pub trait Named: Copy + PartialEq + 'static {
    const TYPE: &'static str;
    const ALL: &'static [Self];

    /// What R and its users call the value.
    fn name(self) -> &'static str;
    /// What Rust and CUDA call it.
    fn identifier(self) -> &'static str;

    fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|value| value.name() == name)
    }
}

/// Defines an enum that is [`Named`].
#[macro_export]
macro_rules! named {
    (
        $(#[$about:meta])*
        $visibility:vis enum $type:ident {
            $($(#[$about_value:meta])* $value:ident = $name:literal,)+
        }
    ) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $type {
            $($(#[$about_value])* $value,)+
        }

        impl $crate::Named for $type {
            const TYPE: &'static str = stringify!($type);
            const ALL: &'static [Self] = &[$(Self::$value),+];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $name,)+
                }
            }

            fn identifier(self) -> &'static str {
                match self {
                    $(Self::$value => stringify!($value),)+
                }
            }
        }
    };
}
