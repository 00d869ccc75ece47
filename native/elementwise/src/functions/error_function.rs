//! The error function, its complement and its inverse.

use super::exponential::{Reduced, power_of_two};
use super::logarithm::Split;
use crate::lanes::Float;
use rexla_vector::Operation::Scale;
use rexla_vector::Width;

/// erf(x) / x - 1, in x², for |x| ≤ 1.
const NEAR_SINGLE: &[f64] =
    &[0.12837917, -0.3761263, 0.11283618, -0.026855124, 0.005190726, -0.0008030654, 7.919902e-05];
const NEAR_DOUBLE: &[f64] = &[
    0.12837916709551256,
    -0.3761263890318347,
    0.11283791670943219,
    -0.026866170643026575,
    0.005223977605729029,
    -0.000854832591965114,
    0.0001205529346521502,
    -1.4924712509522804e-05,
    1.6447154868122808e-06,
    -1.6206608356867929e-07,
    1.3712628814674872e-08,
    -7.783072047256754e-10,
];
/// log₂ erfc(1 + x) for 0 ≤ x ≤ 3, as closely as an f32 erf needs it.
const ROUGH_TAIL: &[f64] =
    &[-2.6684167, -3.8072124, -1.2165194, -0.059187945, 0.013021861, -0.0016597428];
/// 2ˣ for |x| ≤ ½, likewise.
#[allow(clippy::approx_constant)] // A fit is not the Taylor series.
const ROUGH_EXP2: &[f64] = &[1.0, 0.693147, 0.24022242, 0.05550734, 0.009671514, 0.0013264709];
/// (1 + 2x) exp(x²) erfc(x) - 1 from ½ on, in (x - k) / (x + k), where k is 2 for f32 and 4 for
/// f64. The form is from Shepherd and Laframboise, "Chebyshev approximation of (1 + 2x) exp(x²) erfc x".
const TAIL_SINGLE: &[f64] = &[
    0.27697837,
    -0.09276358,
    -0.16602999,
    0.1640426,
    -0.05422295,
    -0.007949388,
    0.008712379,
    0.0009525239,
    -0.0013410418,
];
const TAIL_DOUBLE: &[f64] = &[
    0.2329951186255525,
    -0.13962111684056253,
    0.015379652102620562,
    0.06809705425469394,
    -0.10103906603631349,
    0.09373283499831396,
    -0.06633036581253884,
    0.03716751553784778,
    -0.01619773404879138,
    0.005031969977687711,
    -0.000757773386193659,
    -0.00019925671838256075,
    0.00015062226213535143,
    -2.4398991615571044e-05,
    -1.1224182598025043e-05,
    5.708719506127665e-06,
    2.9876148827634583e-07,
    -8.227497731482931e-07,
    6.767138186458235e-08,
    1.0589452348328051e-07,
    -1.2449514261972245e-08,
    -1.0570708982418543e-08,
];

/// erf⁻¹(x) / x from some w = -log(1 - x²) on, as a polynomial in w - `centre` for the first piece,
/// and in √w - `centre` for the others. The pieces are those of Giles, "Approximating the erfinv function".
struct Piece {
    from: f64,
    centre: f64,
    coefficients: &'static [f64],
}

const INVERSE_SINGLE: &[Piece] = &[
    Piece {
        from: 0.0,
        centre: 2.5,
        coefficients: &[
            1.5014094,
            0.24664028,
            -0.004177387,
            -0.0012527419,
            2.1834444e-04,
            -4.9633477e-06,
            -3.4627049e-06,
            4.6617066e-07,
            2.3232644e-08,
            -8.791057e-09,
        ],
    },
    Piece {
        from: 5.0,
        centre: 3.0,
        coefficients: &[
            2.8329768,
            1.0016751,
            0.009445684,
            -0.00763941,
            0.005683172,
            -0.0035869875,
            0.0014958581,
            -7.662014e-05,
            -3.1872437e-04,
            1.2896485e-04,
        ],
    },
];
const INVERSE_DOUBLE: &[Piece] = &[
    Piece {
        from: 0.0,
        centre: 3.125,
        coefficients: &[
            1.6536545626831027,
            0.24015818242558834,
            -0.006033670871427725,
            -0.0007407025341546347,
            0.00018673420802424857,
            -1.3882523393966517e-05,
            -1.365469184499164e-06,
            4.2347881682432926e-07,
            -2.907038268719702e-08,
            -4.112660434736633e-09,
            1.0512183458737471e-09,
            -5.4143034942960786e-11,
            -1.2976940437630758e-11,
            2.6305276054322485e-12,
            -8.117380806410393e-14,
            -4.002019481108802e-14,
            6.595186071371155e-15,
            -3.938066962356843e-17,
            -1.3007789265007792e-16,
            1.5509121029412116e-17,
            1.1461459320732229e-18,
            -3.4727497466806683e-19,
            -1.042302135816543e-21,
            3.1926464387399583e-21,
        ],
    },
    Piece {
        from: 6.25,
        centre: 3.25,
        coefficients: &[
            3.0838856104922208,
            1.0052589676941657,
            0.005370914553557143,
            -0.003751208508257911,
            0.0024914420974426733,
            -0.0016882755343802839,
            0.0009532893571159769,
            -0.00035503782922373405,
            2.4031308546002242e-05,
            6.828723750758812e-05,
            -4.7319219155434135e-05,
            1.246448097180814e-05,
            2.926376408143216e-06,
            -3.984201763313547e-06,
            1.4976548382168446e-06,
            -3.0071282346200685e-08,
            -2.703995366376436e-07,
            1.3377455181273e-07,
            3.4138663501643267e-10,
            -1.6126228453014077e-08,
        ],
    },
    Piece {
        from: 16.0,
        centre: 5.0,
        coefficients: &[
            4.849906401408584,
            1.0103004648645335,
            -0.00013871931835900107,
            -0.0002150301192633553,
            7.599527741344454e-05,
            -1.9681778547070434e-05,
            4.5260597729581196e-06,
            -9.929804358710117e-07,
            2.2901562951028356e-07,
            -6.77180617625045e-08,
            2.912487757121388e-08,
            -1.495150099716673e-08,
            7.643389466130988e-09,
            -3.7955331888483354e-09,
            1.4902229077393571e-09,
            -2.538456736846867e-10,
            -2.2631279121568652e-11,
        ],
    },
];

pub fn erf(x: Float) -> Float {
    let magnitude = x.abs().at_most(x.by_width(4.0, 6.0));
    let far = match x.width() {
        Width::Bits32 => {
            let exponent = (magnitude - 1.0).polynomial(ROUGH_TAIL);
            let rounded = exponent + x.width().rounder();
            let factor = (exponent - (rounded - x.width().rounder())).polynomial(ROUGH_EXP2);
            1.0 - factor * power_of_two(rounded)
        }
        Width::Bits64 => 1.0 - tail(magnitude),
    };
    let near = near(magnitude).mul_add(magnitude, magnitude);
    far.unless(magnitude.is_less(1.0), near).times_sign_of(x)
}

pub fn erfc(x: Float) -> Float {
    let far = tail(x.abs());
    let far = far.unless(x.is_less(0.0), 2.0 - far);
    far.unless(x.abs().is_less(0.5), near(x).mul_add(-x, 1.0 - x))
}

fn near(x: Float) -> Float {
    (x * x).polynomial(x.by_width(NEAR_SINGLE, NEAR_DOUBLE))
}

/// erfc from ½ on. The ones in its factors are kept apart until the last step, as is what rounding
/// takes from x² and from the divisor.
fn tail(unbounded: Float) -> Float {
    let (k, vanishing, coefficients) =
        unbounded.by_width((2.0, 10.1, TAIL_SINGLE), (4.0, 27.3, TAIL_DOUBLE));
    let x = unbounded.at_most(vanishing);
    let factor = ((x - k) / (x + k)).polynomial(coefficients);
    let decay = Reduced::of_sum(-x * x, (-x).mul_add(x, -(-x * x)));
    let beyond_one = decay.fraction().mul_add(factor, factor) + decay.fraction();

    let divisor = x.mul_add(2.0, 1.0);
    let (inverse, lost) = (1.0 / divisor, x.mul_add(2.0, 1.0 - divisor));
    let rough = beyond_one.mul_add(inverse, inverse);
    let rest = (-rough).mul_add(lost, (-rough).mul_add(divisor, 1.0) + beyond_one);
    rest.mul_add(inverse, rough).unless(x.equals(vanishing), 0.0).binary(Scale, decay.n)
}

pub fn erf_inv(x: Float) -> Float {
    let complement = (-x).mul_add(x, 1.0);
    let w = -Split::of_normal(complement, x.constant(0.0)).log(None);
    let pieces = x.by_width(INVERSE_SINGLE, INVERSE_DOUBLE);
    let mut ratio = (w - pieces[0].centre).polynomial(pieces[0].coefficients);
    for Piece { from, centre, coefficients } in &pieces[1..] {
        ratio = ratio.unless(w.is_at_least(*from), (w.sqrt() - *centre).polynomial(coefficients));
    }
    let beyond = x.constant(f64::NAN).unless(complement.equals(0.0), f64::INFINITY);
    x * beyond.unless(complement.is_greater(0.0), ratio)
}
