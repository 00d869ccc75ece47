//! Axes of an iteration space, sets of them, and the affine expressions that index arrays.

use smallvec::{SmallVec, smallvec};
use std::ops::{Add, BitAnd, BitOr, BitOrAssign, Mul, Sub};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Axis(pub usize);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Axes(u128);

impl Axes {
    /// Axes are numbered below this.
    pub const CAPACITY: usize = 128;
    pub const NONE: Self = Self(0);

    pub fn of(axis: Axis) -> Self {
        Self(1 << axis.0)
    }

    pub fn contains(self, axis: Axis) -> bool {
        self.includes(Self::of(axis))
    }

    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Axis> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let axis = (rest != 0).then(|| Axis(rest.trailing_zeros() as usize));
            rest &= rest.wrapping_sub(1);
            axis
        })
    }
}

impl FromIterator<Axis> for Axes {
    fn from_iter<I: IntoIterator<Item = Axis>>(axes: I) -> Self {
        axes.into_iter().fold(Self::NONE, |all, axis| all | Self::of(axis))
    }
}

impl BitOr for Axes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Axes {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Axes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Axes {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Variable {
    Axis(Axis),
    /// A start that is read from an array and clamped, by its number.
    Start(usize),
}

/// The terms are in order, and no coefficient is zero. Arithmetic wraps: an index outside its
/// array, as in padding, is never used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Affine {
    pub constant: isize,
    pub terms: SmallVec<[(Variable, isize); 3]>,
}

impl Affine {
    pub fn constant(constant: isize) -> Self {
        Self { constant, terms: smallvec![] }
    }

    pub fn of(variable: Variable) -> Self {
        Self { constant: 0, terms: smallvec![(variable, 1)] }
    }

    pub fn coefficient(&self, axis: Axis) -> isize {
        let term = self.terms.iter().find(|(variable, _)| *variable == Variable::Axis(axis));
        term.map_or(0, |&(_, coefficient)| coefficient)
    }

    pub fn add_term(&mut self, variable: Variable, coefficient: isize) {
        match self.terms.binary_search_by_key(&variable, |&(variable, _)| variable) {
            Ok(at) => match self.terms[at].1.wrapping_add(coefficient) {
                0 => _ = self.terms.remove(at),
                sum => self.terms[at].1 = sum,
            },
            Err(at) if coefficient != 0 => self.terms.insert(at, (variable, coefficient)),
            Err(_) => {}
        }
    }

    pub fn without(&self, axis: Axis) -> Self {
        let mut rest = self.clone();
        rest.terms.retain(|(variable, _)| *variable != Variable::Axis(axis));
        rest
    }

    /// The axes that it names itself, and not through a start.
    pub fn axes(&self) -> impl Iterator<Item = (Axis, isize)> {
        self.terms.iter().filter_map(|&(variable, coefficient)| match variable {
            Variable::Axis(axis) => Some((axis, coefficient)),
            Variable::Start(_) => None,
        })
    }

    pub fn starts(&self) -> impl Iterator<Item = (usize, isize)> {
        self.terms.iter().filter_map(|&(variable, coefficient)| match variable {
            Variable::Start(number) => Some((number, coefficient)),
            Variable::Axis(_) => None,
        })
    }

    /// Its least and greatest value, given those of each variable.
    pub fn extremes(&self, of: impl Fn(Variable) -> [usize; 2]) -> [i128; 2] {
        let mut extremes = [self.constant as i128; 2];
        for &(variable, coefficient) in &self.terms {
            let [a, b] = of(variable).map(|value| value as i128 * coefficient as i128);
            extremes = [extremes[0].saturating_add(a.min(b)), extremes[1].saturating_add(a.max(b))];
        }
        extremes
    }
}

impl Add<&Affine> for Affine {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        self.constant = self.constant.wrapping_add(other.constant);
        for &(variable, coefficient) in &other.terms {
            self.add_term(variable, coefficient);
        }
        self
    }
}

impl Mul<isize> for Affine {
    type Output = Self;

    fn mul(mut self, factor: isize) -> Self {
        self.constant = self.constant.wrapping_mul(factor);
        for (_, coefficient) in &mut self.terms {
            *coefficient = coefficient.wrapping_mul(factor);
        }
        self.terms.retain(|(_, coefficient)| *coefficient != 0);
        self
    }
}
