//! Draws computations, as DOT for Graphviz, as SVG, or as a page that explores them, and reports
//! on profiles.
//!
//! All start from one `Picture`. Names and locations come from users, and each writer escapes
//! them so that they stay text. The page cannot call Rust, so the scripts in `viewer/` have their
//! own `view`, `stubs`, `layout`, `svg` and `dot`. The page is handed their measures and limits, and a test
//! holds the two to the same DOT.

mod caption;
mod colours;
mod dot;
mod error;
mod kinds;
mod layout;
mod page;
mod picture;
mod report;
mod routing;
mod source;
mod state;
mod stubs;
mod svg;
mod trace;
mod view;

pub use error::{Error, Result};
pub use picture::Stages;
pub use report::{ModuleReport, OpReport, Report};
pub use view::View;

use picture::Picture;
use rexla_hlo::Computation;

pub fn to_dot(computation: &Computation, view: &View) -> Result<String> {
    Ok(dot::write(&view.of(&Picture::new(computation)?)?))
}

pub fn to_svg(computation: &Computation, view: &View) -> Result<String> {
    let picture = view.of(&Picture::new(computation)?)?;
    Ok(svg::write(&layout::lay_out(&picture)?))
}

/// A viewer that opens on `view`, of the optimised graph if there is one and `jit` asks for it.
pub fn to_html(stages: Stages, jit: bool, view: &View) -> Result<String> {
    page::of_graphs(stages, jit, view)
}

impl Report {
    pub fn to_html(&self, advice: &[String]) -> Result<String> {
        page::of_profile(self, advice)
    }

    pub fn to_trace(&self) -> String {
        trace::write(self)
    }
}
