//! Writes a laid-out picture as SVG.

use crate::colours::Colours;
use crate::layout::{Box, Drawing, LINE_HEIGHT, PADDING};
use crate::picture::Outline;
use crate::routing::Point;
use crate::routing::{Frame, Route};

const ARROW_HEAD: &str = r##"<defs><marker id="head" viewBox="0 0 10 10" refX="10" refY="5" markerWidth="7" markerHeight="7" orient="auto"><path d="M0 0L10 5L0 10z" fill="#6e7781"/></marker></defs>"##;

pub fn write(drawing: &Drawing) -> String {
    let [width, height] = drawing.size.map(f64::ceil);
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="'DejaVu Sans Mono', Menlo, Consolas, monospace" font-size="11">"#
        ),
        ARROW_HEAD.into(),
    ];
    write_drawing(drawing, [0.0; 2], &mut lines);
    lines.join("\n") + "\n</svg>\n"
}

fn write_drawing(drawing: &Drawing, [x, y]: Point, lines: &mut Vec<String>) {
    let [width, height] = drawing.size;
    lines.push(format!(
        r##"<g transform="translate({x:.1} {y:.1})"><rect width="{width:.1}" height="{height:.1}" rx="4" fill="#fbfcfd"/>"##
    ));
    if !drawing.title.is_empty() {
        let (baseline, title) = (PADDING + LINE_HEIGHT * 0.8, escaped(drawing.title));
        lines.push(format!(
            r##"<text x="{PADDING}" y="{baseline:.1}" fill="#57606a">{title}</text>"##
        ));
    }
    drawing.boxes.iter().for_each(|placed| write_box(placed, lines));
    drawing.arrows.iter().for_each(|(route, operand)| write_arrow(route, *operand, lines));
    lines.push("</g>".into());
}

fn write_box(placed: &Box, lines: &mut Vec<String>) {
    rexla_scheduler::tick();
    let (node, Frame { x, y, width, height }) = (placed.node, placed.frame);
    let (Colours { fill, stroke, text }, (pen, is_dashed)) = (node.colours, node.outline.pen());
    let dashes = if is_dashed { r#" stroke-dasharray="4 3""# } else { "" };
    lines.push(format!(
        r#"<g transform="translate({x:.1} {y:.1})" fill="{text}"><title>{}</title><rect width="{width:.1}" height="{height:.1}" rx="6" fill="{fill}" stroke="{stroke}" stroke-width="{pen}"{dashes}/>"#,
        escaped(&node.tooltip)
    ));
    for (index, line) in node.lines.iter().chain(&node.notes).enumerate() {
        let (middle, baseline) = (width / 2.0, PADDING * 0.75 + LINE_HEIGHT * (index as f64 + 0.8));
        let style = match index {
            0 if node.outline != Outline::Stub => r#" font-weight="bold""#,
            _ if index >= node.lines.len() => r#" font-style="italic" opacity="0.75""#,
            _ => "",
        };
        lines.push(format!(
            r#"<text x="{middle:.1}" y="{baseline:.1}" text-anchor="middle"{style}>{}</text>"#,
            escaped(line)
        ));
    }
    placed.bodies.iter().for_each(|(corner, body)| write_drawing(body, *corner, lines));
    lines.push("</g>".into());
}

fn write_arrow(route: &Route, operand: Option<usize>, lines: &mut Vec<String>) {
    rexla_scheduler::tick();
    let [first, .., last] = route[..] else { return };
    let onward = route.windows(2).map(|pair| {
        let (from, to, y) = (pair[0].x, pair[1].x, pair[0].bottom.midpoint(pair[1].top));
        format!("C{from:.1} {y:.1} {to:.1} {y:.1} {to:.1} {:.1}V{:.1}", pair[1].top, pair[1].bottom)
    });
    lines.push(format!(
        r##"<path d="M{:.1} {:.1}V{:.1}{}" fill="none" stroke="#6e7781" marker-end="url(#head)"/>"##,
        first.x,
        first.top,
        first.bottom,
        onward.collect::<String>(),
    ));
    if let Some(operand) = operand {
        let (x, y) = (last.x + 4.5, last.bottom - 4.0);
        lines.push(format!(
            r##"<text x="{x:.1}" y="{y:.1}" font-size="8" fill="#57606a">{operand}</text>"##
        ));
    }
}

/// For element content; nothing from users goes into an attribute.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
