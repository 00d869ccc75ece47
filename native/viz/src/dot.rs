//! Writes a picture as DOT. A node with bodies becomes a cluster, at whose border edges stop.

use crate::picture::{Colours, Node, Picture};
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

pub fn write(picture: &Picture) -> String {
    let mut lines = vec![
        "digraph {".into(),
        format!("label={}; labelloc=t; compound=true; fontname=Helvetica;", quoted(&picture.title)),
        "node [shape=box, style=\"filled,rounded\", fontname=Helvetica, fontsize=11];".into(),
        "edge [color=\"#6e7781\", fontname=Helvetica, fontsize=9];".into(),
    ];
    write_graph(picture, "n", &mut lines);
    lines.join("\n") + "\n}\n"
}

fn write_graph(picture: &Picture, prefix: &str, lines: &mut Vec<String>) {
    let name = |index: NodeIndex| format!("{prefix}_{}", index.index());
    for index in picture.graph.node_indices() {
        write_node(&picture.graph[index], &name(index), index == picture.root, lines);
    }
    for edge in picture.graph.edge_references() {
        let mut attributes: Vec<_> =
            edge.weight().iter().map(|n| format!("headlabel={n}")).collect();
        let ends = [("ltail", edge.source()), ("lhead", edge.target())];
        let [from, to] = ends.map(|(key, index)| {
            let node = &picture.graph[index];
            attributes
                .extend(node.bodies.first().map(|_| format!("{key}=cluster_{}", name(index))));
            anchor(node, name(index), key == "ltail")
        });
        lines.push(format!("{from} -> {to} [{}];", attributes.join(", ")));
    }
}

fn write_node(node: &Node, name: &str, is_root: bool, lines: &mut Vec<String>) {
    let Colours { fill, stroke, text } = node.colours;
    let (label, tooltip) = (quoted(&node.lines.join("\n")), quoted(&node.tooltip));
    let width = if is_root { 2.5 } else { 1.0 };
    let look = format!(
        "label={label} tooltip={tooltip} fillcolor=\"{fill}\" color=\"{stroke}\" \
         fontcolor=\"{text}\" penwidth={width}"
    );
    if node.bodies.is_empty() {
        return lines.push(format!("{name} [{look}];"));
    }
    lines.push(format!("subgraph cluster_{name} {{ graph [{look} style=\"filled,rounded\"];"));
    for (index, body) in node.bodies.iter().enumerate() {
        let title = quoted(&body.title);
        lines.push(format!(
            "subgraph cluster_{name}_body{index} {{ graph [label={title} fillcolor=\"#f6f8fa\" \
             fontcolor=\"#1f2328\" penwidth=0];"
        ));
        write_graph(body, &format!("{name}_{index}"), lines);
        lines.push("}".into());
    }
    lines.push("}".into());
}

/// An edge needs a plain node to hold on to: the root of a cluster's last body, or its first node.
fn anchor(node: &Node, name: String, at_bottom: bool) -> String {
    let Some(body) = node.bodies.last() else { return name };
    let index = if at_bottom { body.root } else { NodeIndex::new(0) };
    anchor(
        &body.graph[index],
        format!("{name}_{}_{}", node.bodies.len() - 1, index.index()),
        at_bottom,
    )
}

/// Graphviz reads backslash escapes and HTML entities even inside quotes.
fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", escaped.replace('\n', "\\n"))
}
