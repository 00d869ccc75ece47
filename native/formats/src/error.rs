//! Why a file could not be read.

use std::fmt;

/// How much of a line is shown on each side of a fault.
const CONTEXT: usize = 60;

pub type Result<T> = std::result::Result<T, Box<Error>>;

/// A fault, at an offset into the source.
#[derive(Debug)]
pub struct Error {
    pub offset: usize,
    pub reason: String,
    /// The input is well formed, and merely cannot run.
    pub is_unsupported: bool,
}

impl Error {
    pub(crate) fn at(offset: usize, reason: impl Into<String>) -> Box<Self> {
        Box::new(Self { offset, reason: reason.into(), is_unsupported: false })
    }
}

#[derive(Debug, thiserror::Error)]
pub struct ParseError {
    pub reason: String,
    pub offset: usize,
    /// Nothing in a binary format.
    pub place: Option<Position>,
}

#[derive(Debug)]
pub struct Position {
    pub line: usize,
    pub column: usize,
    /// The line, and below it a caret.
    pub excerpt: String,
}

impl ParseError {
    pub(crate) fn new(error: Error, text: Option<&[u8]>) -> Self {
        let place = text.map(|text| Position::new(text, error.offset.min(text.len())));
        Self { reason: error.reason, offset: error.offset, place }
    }
}

impl Position {
    fn new(text: &[u8], offset: usize) -> Self {
        let start = memchr::memrchr(b'\n', &text[..offset]).map_or(0, |newline| newline + 1);
        let end = memchr::memchr2(b'\n', b'\r', &text[offset..]).map_or(text.len(), |n| offset + n);
        let (first, last) = (start.max(offset.saturating_sub(CONTEXT)), end.min(offset + CONTEXT));
        let show = |bytes| String::from_utf8_lossy(bytes).replace(char::is_control, " ");
        let [opening, closing] =
            [first > start, last < end].map(|is_cut| if is_cut { "..." } else { "" });
        let before = format!("{opening}{}", show(&text[first..offset]));
        let caret = format!("{}^", " ".repeat(before.chars().count()));
        Self {
            line: memchr::memchr_iter(b'\n', &text[..start]).count() + 1,
            column: text[start..offset].iter().filter(|&&byte| byte & 0xc0 != 0x80).count() + 1,
            excerpt: format!("{before}{}{closing}\n{caret}", show(&text[offset..last])),
        }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(Position { line, column, excerpt }) => {
                write!(f, "line {line}, column {column}: {}\n{excerpt}", self.reason)
            }
            None => write!(f, "byte {}: {}", self.offset, self.reason),
        }
    }
}
