//! Why a computation cannot be exported.

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("a hook, a runtime call or a check needs Elixir, and cannot be exported")]
    Hook,
    #[error("{name} cannot be exported: {reason}")]
    Unsupported { name: String, reason: String },
    #[error("the function depends on the batch size in a way that cannot be exported: {0}")]
    DependsOnBatch(String),
    #[error("{0}")]
    Container(String),
    #[error(transparent)]
    Graph(#[from] rexla_hlo::Error),
}

pub type Result<T> = std::result::Result<T, ExportError>;
