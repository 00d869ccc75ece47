//! Attributes, and how to read them as what an op needs. A list that is left out is empty.

use super::{Operation, Type};
use crate::error::Result;
use rexla_tensor::{DType, Dims, Literal, Scalar};
use std::sync::Arc;

/// No list of sizes or axes is longer.
const LONGEST_LIST: usize = 1 << 12;

const RANGE: [&str; 3] = ["start_indices", "limit_indices", "strides"];

#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    /// Predicates too.
    Number(Scalar, DType),
    Text(Arc<str>),
    Symbol(Arc<str>),
    /// A case of an enumeration.
    Word(Arc<str>),
    Integers(Arc<[i64]>),
    Dense(Type, Arc<Elements>),
    List(Arc<[Attribute]>),
    Dictionary(Arc<Attributes>),
    Signature(Arc<[Vec<Type>; 2]>),
    /// Something that has no bearing on results.
    Other,
}

#[derive(Debug, PartialEq)]
pub enum Elements {
    /// A scalar here stands for every element.
    Known(Literal),
    /// The file leaves them out, or their type is foreign.
    Missing,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes(pub Vec<(Arc<str>, Attribute)>);

impl Attributes {
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.0.iter().find(|(own, _)| **own == *name).map(|(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Attribute>) {
        self.0.push((name.into(), value.into()));
    }

    /// A slice's start, limit and stride on each axis.
    pub fn set_ranges(&mut self, ranges: &[[i64; 3]]) {
        for (field, name) in RANGE.into_iter().enumerate() {
            self.set(name, ranges.iter().map(|range| range[field]).collect::<Vec<_>>());
        }
    }

    pub fn with(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        self.set(name, value);
        self
    }
}

impl Attribute {
    pub fn word(word: &str) -> Self {
        Attribute::Word(word.into())
    }

    pub fn integer(&self) -> Option<i64> {
        match self {
            Attribute::Number(Scalar::Int(value), _) => (*value).try_into().ok(),
            Attribute::Integers(list) if list.len() == 1 => Some(list[0]),
            _ => None,
        }
    }

    /// In row-major order, however they are written.
    pub fn integers(&self) -> Option<Vec<i64>> {
        match self {
            Attribute::Integers(list) => Some(list.to_vec()),
            Attribute::List(rows) if rows.len() <= LONGEST_LIST => {
                let row = |row: &Attribute| match row {
                    Attribute::List(pair) if pair.len() <= 2 => {
                        pair.iter().map(Attribute::integer).collect()
                    }
                    other => other.integer().map(|value| vec![value]),
                };
                Some(rows.iter().map(row).collect::<Option<Vec<_>>>()?.concat())
            }
            Attribute::Dense(ty, elements) => {
                let count =
                    Some(ty.shape().as_array()?.count()).filter(|&count| count <= LONGEST_LIST)?;
                let Elements::Known(literal) = &**elements else { return None };
                let values = literal.scalars().map(|x| Attribute::Number(x, DType::S64).integer());
                Some(values.collect::<Option<Vec<_>>>()?.into_iter().cycle().take(count).collect())
            }
            _ => None,
        }
    }

    /// Whether it nests no deeper than `levels`, in short lists.
    pub fn is_shallow(&self, levels: usize) -> bool {
        let fits = |count: usize| levels > 0 && count <= 16;
        match self {
            Attribute::List(items) => {
                fits(items.len()) && items.iter().all(|item| item.is_shallow(levels - 1))
            }
            Attribute::Dictionary(entries) => {
                fits(entries.0.len())
                    && entries.0.iter().all(|(_, value)| value.is_shallow(levels - 1))
            }
            _ => true,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Attribute::Text(text) | Attribute::Symbol(text) | Attribute::Word(text) => Some(text),
            _ => None,
        }
    }
}

impl From<bool> for Attribute {
    fn from(value: bool) -> Self {
        Attribute::Number(Scalar::Int(value.into()), DType::Pred)
    }
}

impl From<i64> for Attribute {
    fn from(value: i64) -> Self {
        Attribute::Number(Scalar::Int(value.into()), DType::S64)
    }
}

impl From<usize> for Attribute {
    fn from(value: usize) -> Self {
        // Only a stride or a dilation that is never taken can be larger.
        i64::try_from(value).unwrap_or(i64::MAX).into()
    }
}

impl From<Vec<i64>> for Attribute {
    fn from(list: Vec<i64>) -> Self {
        Attribute::Integers(list.into())
    }
}

impl From<&[usize]> for Attribute {
    fn from(list: &[usize]) -> Self {
        Attribute::Integers(list.iter().map(|&x| i64::try_from(x).unwrap_or(i64::MAX)).collect())
    }
}

impl From<Literal> for Attribute {
    fn from(literal: Literal) -> Self {
        Attribute::Dense(Type::of(literal.shape()), Arc::new(Elements::Known(literal)))
    }
}

impl Operation {
    /// Also looks among a custom call's or a composite's own attributes.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        let inside = |key| match self.attributes.get(key)? {
            Attribute::Dictionary(entries) => entries.get(name),
            _ => None,
        };
        let keys =
            ["composite_attributes", "backend_config", "mhlo.backend_config", "mhlo.attributes"];
        self.attributes.get(name).or_else(|| keys.into_iter().find_map(inside))
    }

    fn required<'a, T>(
        &'a self,
        name: &str,
        kind: &str,
        read: impl FnOnce(&'a Attribute) -> Option<T>,
    ) -> Result<T> {
        let refusal = || self.error(format!("expected the attribute {name} to be {kind}"));
        self.attribute(name).and_then(read).ok_or_else(refusal)
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.required(name, "a name", Attribute::text)
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        self.required(name, "a number", |value| match value {
            Attribute::Number(value, _) => Some(value.to_f64()),
            _ => None,
        })
    }

    pub fn size(&self, name: &str) -> Result<usize> {
        self.required(name, "an integer that is not negative", |value| {
            value.integer()?.try_into().ok()
        })
    }

    pub fn size_or(&self, name: &str, default: usize) -> Result<usize> {
        self.attribute(name).map_or(Ok(default), |_| self.size(name))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.size_or(name, 0)? != 0)
    }

    pub fn integers(&self, name: &str) -> Result<Vec<i64>> {
        self.attribute(name).map_or(Ok(Vec::new()), |_| {
            self.required(name, "a list of integers", Attribute::integers)
        })
    }

    /// A slice's ranges, as both text formats write them.
    pub fn ranges(&self) -> Vec<String> {
        let [starts, limits, strides] = RANGE.map(|name| self.integers(name).unwrap_or_default());
        let range = |((start, limit), stride)| match stride {
            1 => format!("{start}:{limit}"),
            _ => format!("{start}:{limit}:{stride}"),
        };
        starts.into_iter().zip(limits).zip(strides).map(range).collect()
    }

    pub fn sizes(&self, name: &str) -> Result<Dims> {
        self.not_negative(name, &self.integers(name)?)
    }

    /// A list that is left out has `default` for each of `count` axes.
    pub fn sizes_or(&self, name: &str, default: usize, count: usize) -> Result<Dims> {
        let sizes = self.sizes(name)?;
        Ok(if sizes.is_empty() { Dims::from_elem(default, count) } else { sizes })
    }

    pub fn not_negative(&self, what: &str, values: &[i64]) -> Result<Dims> {
        let sizes = values.iter().map(|&value| usize::try_from(value).ok());
        let sizes = sizes.collect::<Option<Dims>>().filter(|sizes| sizes.len() <= LONGEST_LIST);
        sizes.ok_or_else(|| {
            self.error(format!("expected {what} to be a short list with nothing negative"))
        })
    }
}
