//! Writes a laid-out picture as SVG.

use crate::layout::{Arrow, Box, Drawing, LINE_HEIGHT, PADDING, Point, Role};
use crate::picture::Colours;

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
        r##"<g transform="translate({x:.1} {y:.1})"><rect width="{width:.1}" height="{height:.1}" rx="4" fill="#f6f8fa"/>"##
    ));
    if !drawing.title.is_empty() {
        let (baseline, title) = (PADDING + LINE_HEIGHT * 0.8, escaped(drawing.title));
        lines.push(format!(
            r##"<text x="{PADDING}" y="{baseline:.1}" fill="#57606a">{title}</text>"##
        ));
    }
    drawing.boxes.iter().for_each(|placed| write_box(placed, lines));
    drawing.arrows.iter().for_each(|arrow| write_arrow(arrow, lines));
    lines.push("</g>".into());
}

fn write_box(placed: &Box, lines: &mut Vec<String>) {
    let ([x, y], [width, height]) = (placed.corner, placed.size);
    let Colours { fill, stroke, text } = placed.node.colours;
    let border = match placed.role {
        Role::Plain => "",
        Role::Root => r#" stroke-width="2.5""#,
        Role::Stub => r#" stroke-dasharray="4 3""#,
    };
    lines.push(format!(
        r#"<g transform="translate({x:.1} {y:.1})"><title>{}</title><rect width="{width:.1}" height="{height:.1}" rx="6" fill="{fill}" stroke="{stroke}"{border}/>"#,
        escaped(&placed.node.tooltip)
    ));
    for (index, line) in placed.lines().iter().enumerate() {
        let (middle, baseline) = (width / 2.0, PADDING * 0.75 + LINE_HEIGHT * (index as f64 + 0.8));
        let weight = if index == 0 { r#" font-weight="bold""# } else { "" };
        lines.push(format!(
            r#"<text x="{middle:.1}" y="{baseline:.1}" text-anchor="middle" fill="{text}"{weight}>{}</text>"#,
            escaped(line)
        ));
    }
    placed.bodies.iter().for_each(|(corner, body)| write_drawing(body, *corner, lines));
    lines.push("</g>".into());
}

fn write_arrow(arrow: &Arrow, lines: &mut Vec<String>) {
    let [first, .., last] = arrow.points[..] else { return };
    let show = |[x, y]: Point| format!("{x:.1} {y:.1}");
    // Curves through the middle of each segment round the corners off.
    let bends = arrow.points[1..].windows(2).map(|pair| {
        let middle = [0, 1].map(|axis| pair[0][axis].midpoint(pair[1][axis]));
        format!("Q{} {}", show(pair[0]), show(middle))
    });
    lines.push(format!(
        r##"<path d="M{}{}L{}" fill="none" stroke="#6e7781" marker-end="url(#head)"/>"##,
        show(first),
        bends.collect::<String>(),
        show(last)
    ));
    if let Some(operand) = arrow.operand {
        let (x, y) = (last[0] + 5.0, last[1] - 6.0);
        lines.push(format!(
            r##"<text x="{x:.1}" y="{y:.1}" font-size="9" fill="#57606a">{operand}</text>"##
        ));
    }
}

/// For element content; nothing from users goes into an attribute.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
