//! Draws computations, as DOT for Graphviz or as SVG that needs nothing else.
//!
//! Both start from one `Picture`. Names and locations come from users, and each writer escapes
//! them so that they stay text.

mod dot;
mod layout;
mod picture;
mod svg;

pub use layout::LayoutError;

use picture::Picture;
use rexla_hlo::Computation;

pub fn to_dot(computation: &Computation) -> String {
    dot::write(&Picture::new(computation))
}

pub fn to_svg(computation: &Computation) -> Result<String, LayoutError> {
    let picture = Picture::new(computation);
    Ok(svg::write(&layout::lay_out(&picture)?))
}
