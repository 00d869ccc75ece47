//! Why a graph cannot be drawn.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no op is named {0:?}, or comes from there")]
    NoSuchOp(String),
    #[error("cannot draw {count} instructions: the limit is {limit}")]
    TooLarge { count: usize, limit: usize },
    #[error("cannot lay out the graph: {0}")]
    Layout(String),
}

pub type Result<T> = std::result::Result<T, Error>;
