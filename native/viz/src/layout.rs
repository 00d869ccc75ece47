//! Gives a picture positions. Each body is laid out alone and placed as one box, which is quick
//! and leaves room for its title.

use crate::picture::{Node, Picture};
use crate::routing::{self, Frame, PORT_GAP, Point, Route};
use crate::{Error, Result};
use dugong::graphlib::{Graph, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, NodeLabel};
use petgraph::Direction::Incoming;
use petgraph::visit::EdgeRef;
use rexla_scheduler::aside_allocating;

pub const LINE_HEIGHT: f64 = 14.0;
pub const PADDING: f64 = 8.0;
/// Between boxes, between ranks and between edges.
pub const SPACING: [f64; 3] = [20.0, 36.0, 10.0];
/// Of the 11-pixel monospaced font that the SVG asks for.
pub const CHARACTER_WIDTH: f64 = 6.7;
/// Finding the ranks that make edges shortest takes quadratic time.
pub const MOST_BOXES_RANKED_BEST: usize = 500;
/// So many boxes and edges take about a millisecond.
const SMALL: usize = 32;
/// The library recurses on the depth of a graph.
const STACK_BYTES: usize = 512 << 20;

pub struct Drawing<'a> {
    pub title: &'a str,
    pub size: Point,
    pub boxes: Vec<Box<'a>>,
    /// Each with its operand's number, if that is shown.
    pub arrows: Vec<(Route, Option<usize>)>,
}

pub struct Box<'a> {
    pub node: &'a Node,
    pub frame: Frame,
    /// Each with its corner, relative to the box's.
    pub bodies: Vec<(Point, Drawing<'a>)>,
}

pub fn lay_out(picture: &Picture) -> Result<Drawing<'_>> {
    let graph = &picture.graph;
    let measured = |index| measure(&graph[index], graph.edges_directed(index, Incoming).count());
    let mut boxes = graph.node_indices().map(measured).collect::<Result<Vec<_>>>()?;
    let edges: Vec<_> =
        graph.edge_references().map(|e| [e.source().index(), e.target().index()]).collect();

    let top = if picture.title.is_empty() { PADDING } else { PADDING * 2.0 + LINE_HEIGHT };
    let bends = place(&mut boxes, &edges, [PADDING, top])?;
    let frames: Vec<Frame> = boxes.iter().map(|placed| placed.frame).collect();
    let routes = routing::route(&frames, &edges, &bends);

    let corners = frames.iter().map(|frame| [frame.x + frame.width, frame.y + frame.height]);
    let title = [PADDING + text_width(&picture.title), top];
    let far = corners
        .chain(bends.into_iter().flatten())
        .fold(title, |a, b| [a[0].max(b[0]), a[1].max(b[1])]);
    let arrows = routes.into_iter().zip(graph.edge_weights().copied()).collect();
    Ok(Drawing { title: &picture.title, size: far.map(|side| side + PADDING), boxes, arrows })
}

fn text_width(text: &str) -> f64 {
    // Characters beyond the alphabets are mostly twice as wide.
    text.chars().map(|c| if c < '\u{2e80}' { CHARACTER_WIDTH } else { 2.0 * CHARACTER_WIDTH }).sum()
}

fn measure(node: &Node, inputs: usize) -> Result<Box<'_>> {
    let text = node.lines.iter().chain(&node.notes);
    let widest = text.clone().map(|line| text_width(line)).fold(PORT_GAP * inputs as f64, f64::max);
    let heading = text.count() as f64 * LINE_HEIGHT + PADDING * 1.5;
    let bodies = node.bodies.iter().map(lay_out).collect::<Result<Vec<_>>>()?;

    let across = bodies.iter().fold(PADDING, |across, body| across + body.size[0] + PADDING);
    let width = across.max(widest + 2.0 * PADDING);
    let height =
        bodies.iter().fold(heading, |height, body| height.max(heading + body.size[1] + PADDING));
    let mut left = (width - across) / 2.0 + PADDING;
    let side_by_side = bodies.into_iter().map(|mut body| {
        let corner = [left, heading];
        body.size[1] = height - heading - PADDING;
        left += body.size[0] + PADDING;
        (corner, body)
    });
    Ok(Box { node, frame: Frame { x: 0.0, y: 0.0, width, height }, bodies: side_by_side.collect() })
}

/// Sets each box's corner, and gives the points that each edge passes. The only user of the
/// layout library.
fn place(
    boxes: &mut [Box],
    edges: &[[usize; 2]],
    [marginx, marginy]: Point,
) -> Result<Vec<Vec<Point>>> {
    rexla_scheduler::checkpoint();
    let mut graph: Graph<NodeLabel, EdgeLabel, GraphLabel> =
        Graph::new(GraphOptions { multigraph: true, ..GraphOptions::default() });
    let [nodesep, ranksep, edgesep] = SPACING;
    let spacing = GraphLabel { nodesep, ranksep, edgesep, ..GraphLabel::default() };
    let ranker = (boxes.len() > MOST_BOXES_RANKED_BEST).then(|| "longest-path".into());
    graph.set_graph(GraphLabel { marginx, marginy, ranker, ..spacing });
    for (index, placed) in boxes.iter().enumerate() {
        let Frame { width, height, .. } = placed.frame;
        graph.set_node(index.to_string(), NodeLabel { width, height, ..NodeLabel::default() });
    }
    let keys = edges
        .iter()
        .enumerate()
        .map(|(index, &[from, to])| [from, to, index].map(|n| n.to_string()));
    for [from, to, name] in keys.clone() {
        graph.set_edge_named(
            from,
            to,
            Some(name),
            Some(EdgeLabel { weight: 1.0, ..EdgeLabel::default() }),
        );
    }
    let layout = move || dugong::layout(&mut graph).map(|()| graph).map_err(|e| e.to_string());
    let graph = match boxes.len() + edges.len() {
        ..=SMALL => layout(),
        _ => aside_allocating(STACK_BYTES, layout).unwrap_or_else(|error| Err(error.to_string())),
    };
    let graph = graph.map_err(Error::Layout)?;

    let lost = || Error::Layout("a node or an edge was not placed".into());
    for (index, Box { frame, .. }) in boxes.iter_mut().enumerate() {
        let (x, y) = graph.node(&index.to_string()).and_then(|n| n.x.zip(n.y)).ok_or_else(lost)?;
        (frame.x, frame.y) = (x - frame.width / 2.0, y - frame.height / 2.0);
    }
    let points = |[from, to, name]: [String; 3]| {
        let edge = graph.edge(&from, &to, Some(&name)).ok_or_else(lost)?;
        Ok(edge.points.iter().map(|point| [point.x, point.y]).collect())
    };
    keys.map(points).collect()
}
