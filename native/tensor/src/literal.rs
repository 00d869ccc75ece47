//! An immutable array held in a graph.

use crate::{ArrayShape, Buffer, DType, OutOfMemory, Scalar, memory};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering;
use std::{fmt, sync::Arc};

/// Two literals are equal when their shapes and bits are.
#[derive(Clone)]
pub struct Literal {
    shape: ArrayShape,
    data: Arc<Counted>,
}

struct Counted(Buffer);

impl Counted {
    fn new(data: Buffer) -> Self {
        memory::CONSTANTS.fetch_add(data.len(), Ordering::Relaxed);
        Self(data)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        memory::CONSTANTS.fetch_sub(self.0.len(), Ordering::Relaxed);
    }
}

impl Literal {
    /// A literal whose bytes `fill` writes.
    pub fn new(shape: ArrayShape, fill: impl FnOnce(&mut [u8])) -> Result<Self, OutOfMemory> {
        let mut data = Buffer::zeroed(shape.bytes())?;
        fill(&mut data);
        Ok(Self { shape, data: Arc::new(Counted::new(data)) })
    }

    /// A literal of `values`, each converted to the shape's type.
    pub fn from_scalars(
        shape: ArrayShape,
        values: impl IntoIterator<Item = Scalar>,
    ) -> Result<Self, OutOfMemory> {
        let dtype = shape.dtype;
        Self::new(shape, |data| {
            for (element, value) in data.chunks_exact_mut(dtype.width()).zip(values) {
                value.write(dtype, element);
            }
        })
    }

    pub fn scalar(dtype: DType, value: Scalar) -> Result<Self, OutOfMemory> {
        Self::from_scalars(ArrayShape::new(dtype, &[]), [value])
    }

    pub fn shape(&self) -> &ArrayShape {
        &self.shape
    }

    pub fn bytes(&self) -> &[u8] {
        &self.data.0
    }

    pub fn scalars(&self) -> impl Iterator<Item = Scalar> {
        let dtype = self.shape.dtype;
        self.bytes().chunks_exact(dtype.width()).map(move |bytes| Scalar::read(dtype, bytes))
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
            && (Arc::ptr_eq(&self.data, &other.data) || self.bytes() == other.bytes())
    }
}

impl Eq for Literal {}

impl Hash for Literal {
    /// Reads only the start, so that hashing a graph does not cost the size of its weights.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.shape.hash(state);
        self.bytes()[..self.bytes().len().min(256)].hash(state);
    }
}

impl Serialize for Literal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.shape, serde_bytes::Bytes::new(self.bytes())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shape, bytes) = <(ArrayShape, &[u8])>::deserialize(deserializer)?;
        if !shape.is_addressable() || shape.bytes() != bytes.len() {
            return Err(de::Error::custom("a literal's data does not fill its shape"));
        }
        Self::new(shape, |data| data.copy_from_slice(bytes)).map_err(de::Error::custom)
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 8;
        let short = self.shape.dtype.native() == DType::F32;
        let show = |value| match value {
            Scalar::Float(value) if short => format!("{:?}", value as f32),
            other => other.to_string(),
        };
        let values = self.scalars().take(SHOWN).map(show).collect::<Vec<_>>().join(", ");
        match self.shape.count() {
            _ if self.shape.rank() == 0 => f.write_str(&values),
            0..=SHOWN => write!(f, "{{{values}}}"),
            _ => write!(f, "{{{values}, ...}}"),
        }
    }
}

impl fmt::Debug for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {self}", self.shape)
    }
}
