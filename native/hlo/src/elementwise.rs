//! The table of elementwise ops: one row gives an op's name, operand types and result type.

use rexla_tensor::{Class, DType, Scalar};
use serde::{Deserialize, Serialize};

use Class::{Complex, Float, Pred, Signed, Unsigned};

const ANY: &[Class] = &[Pred, Signed, Unsigned, Float, Complex];
const ORDERED: &[Class] = &[Pred, Signed, Unsigned, Float];
const NUMBER: &[Class] = &[Signed, Unsigned, Float, Complex];
const REAL: &[Class] = &[Signed, Unsigned, Float];
const BITS: &[Class] = &[Pred, Signed, Unsigned];
const INTEGER: &[Class] = &[Signed, Unsigned];
const INEXACT: &[Class] = &[Float, Complex];
const FLOAT: &[Class] = &[Float];

fn same(dtype: DType) -> DType {
    dtype
}

fn pred(_: DType) -> DType {
    DType::Pred
}

fn real(dtype: DType) -> DType {
    dtype.real()
}

fn complex(dtype: DType) -> DType {
    if dtype == DType::F64 { DType::C128 } else { DType::C64 }
}

/// An integer in IEEE's total order: -NaN, the negative numbers, -0, +0, the others, +NaN.
fn order_key(dtype: DType) -> DType {
    if dtype == DType::F64 { DType::S64 } else { DType::S32 }
}

macro_rules! op_table {
    ($table:ident { $($variant:ident $name:literal $operands:ident -> $result:ident;)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $table {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl $table {
            pub const ALL: &[$table] = &[$($table::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $($table::$variant => $name,)* }
            }

            /// The result's type for operands of `dtype`, if the op takes them.
            pub fn result_type(self, dtype: DType) -> Option<DType> {
                match self {
                    $($table::$variant => $operands.contains(&dtype.class()).then(|| $result(dtype)),)*
                }
            }
        }
    };
}

op_table!(UnaryOp {
    Abs               "abs"                 NUMBER  -> real;
    Negate            "negate"              NUMBER  -> same;
    Sign              "sign"                NUMBER  -> same;
    Floor             "floor"               FLOAT   -> same;
    Ceil              "ceil"                FLOAT   -> same;
    Round             "round"               FLOAT   -> same;
    RoundEven         "round_even"          FLOAT   -> same;
    Exp               "exp"                 INEXACT -> same;
    Expm1             "expm1"               INEXACT -> same;
    Log               "log"                 INEXACT -> same;
    Log1p             "log1p"               INEXACT -> same;
    Sigmoid           "sigmoid"             INEXACT -> same;
    Sqrt              "sqrt"                INEXACT -> same;
    Rsqrt             "rsqrt"               INEXACT -> same;
    Cbrt              "cbrt"                INEXACT -> same;
    Sin               "sin"                 INEXACT -> same;
    Cos               "cos"                 INEXACT -> same;
    Tan               "tan"                 INEXACT -> same;
    Asin              "asin"                INEXACT -> same;
    Acos              "acos"                INEXACT -> same;
    Atan              "atan"                INEXACT -> same;
    Sinh              "sinh"                INEXACT -> same;
    Cosh              "cosh"                INEXACT -> same;
    Tanh              "tanh"                INEXACT -> same;
    Asinh             "asinh"               INEXACT -> same;
    Acosh             "acosh"               INEXACT -> same;
    Atanh             "atanh"               INEXACT -> same;
    Erf               "erf"                 FLOAT   -> same;
    Erfc              "erfc"                FLOAT   -> same;
    ErfInv            "erf_inv"             FLOAT   -> same;
    IsNan             "is_nan"              INEXACT -> pred;
    IsInfinity        "is_infinity"         INEXACT -> pred;
    OrderKey          "order_key"           FLOAT   -> order_key;
    Not               "bitwise_not"         BITS    -> same;
    CountLeadingZeros "count_leading_zeros" INTEGER -> same;
    PopulationCount   "population_count"    INTEGER -> same;
    Real              "real"                INEXACT -> real;
    Imag              "imag"                INEXACT -> real;
    Conjugate         "conjugate"           INEXACT -> same;
});

op_table!(BinaryOp {
    Add                  "add"                    NUMBER  -> same;
    Subtract             "subtract"               NUMBER  -> same;
    Multiply             "multiply"               NUMBER  -> same;
    Divide               "divide"                 NUMBER  -> same;
    Remainder            "remainder"              REAL    -> same;
    Power                "power"                  NUMBER  -> same;
    Atan2                "atan2"                  INEXACT -> same;
    Max                  "max"                    ORDERED -> same;
    Min                  "min"                    ORDERED -> same;
    And                  "bitwise_and"            BITS    -> same;
    Or                   "bitwise_or"             BITS    -> same;
    Xor                  "bitwise_xor"            BITS    -> same;
    LeftShift            "left_shift"             INTEGER -> same;
    RightShiftArithmetic "right_shift_arithmetic" INTEGER -> same;
    RightShiftLogical    "right_shift_logical"    INTEGER -> same;
    Equal                "equal"                  ANY     -> pred;
    NotEqual             "not_equal"              ANY     -> pred;
    Less                 "less"                   ORDERED -> pred;
    LessEqual            "less_equal"             ORDERED -> pred;
    Greater              "greater"                ORDERED -> pred;
    GreaterEqual         "greater_equal"          ORDERED -> pred;
    Complex              "complex"                FLOAT   -> complex;
});

impl BinaryOp {
    pub fn is_comparison(self) -> bool {
        self.result_type(DType::F32) == Some(DType::Pred)
    }

    /// Whether values may be combined in any order, as reductions, scans and scatters do.
    pub fn is_combiner(self) -> bool {
        self.identity(DType::S32).is_some()
    }

    /// What a combiner gives for no values at all.
    pub fn identity(self, dtype: DType) -> Option<Scalar> {
        let (least, greatest) = match dtype.integer_range() {
            Some((least, greatest)) => (Scalar::Int(least), Scalar::Int(greatest)),
            None => (Scalar::Float(f64::NEG_INFINITY), Scalar::Float(f64::INFINITY)),
        };
        let identity = match self {
            BinaryOp::Add | BinaryOp::Or | BinaryOp::Xor => Scalar::Int(0),
            BinaryOp::Multiply => Scalar::Int(1),
            BinaryOp::And => Scalar::Int(-1),
            BinaryOp::Max => least,
            BinaryOp::Min => greatest,
            _ => return None,
        };
        Some(identity.convert(dtype))
    }
}
