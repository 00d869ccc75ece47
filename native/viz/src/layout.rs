//! Gives a picture positions. Each body is laid out alone and placed as one box, and long edges
//! become a labelled stub beside their user; without both, large graphs take minutes.

use crate::picture::{Node, Picture};
use dugong::graphlib::{Graph, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, NodeLabel};
use petgraph::visit::EdgeRef;

pub const LINE_HEIGHT: f64 = 14.0;
pub const PADDING: f64 = 8.0;
/// Of the 11-pixel monospaced font that the SVG asks for.
const CHARACTER_WIDTH: f64 = 6.7;
const LONGEST_EDGE_IN_RANKS: usize = 12;
/// The library recurses on the depth of a graph.
const STACK_BYTES: usize = 512 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot lay out the graph: {0}")]
pub struct LayoutError(String);

pub type Point = [f64; 2];

pub struct Drawing<'a> {
    pub title: &'a str,
    pub size: Point,
    pub boxes: Vec<Box<'a>>,
    pub arrows: Vec<Arrow>,
}

pub struct Box<'a> {
    pub node: &'a Node,
    pub role: Role,
    pub corner: Point,
    pub size: Point,
    /// Each with its corner, relative to the box's.
    pub bodies: Vec<(Point, Drawing<'a>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Root,
    /// Stands, by name alone, for a node that is far away.
    Stub,
}

pub struct Arrow {
    pub points: Vec<Point>,
    pub operand: Option<usize>,
}

impl Box<'_> {
    pub fn lines(&self) -> &[String] {
        if self.role == Role::Stub { &self.node.lines[..1] } else { &self.node.lines }
    }
}

pub fn lay_out(picture: &Picture) -> Result<Drawing<'_>, LayoutError> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let thread = thread.spawn_scoped(scope, || draw(picture));
        let outcome = thread.map_err(|error| LayoutError(error.to_string()))?.join();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn draw(picture: &Picture) -> Result<Drawing<'_>, LayoutError> {
    let graph = &picture.graph;
    let role = |index| if index == picture.root { Role::Root } else { Role::Plain };
    let boxes = graph.node_indices().map(|index| measure(&graph[index], role(index)));
    let mut boxes = boxes.collect::<Result<Vec<_>, _>>()?;

    let heights = heights(picture);
    let mut edges = Vec::new();
    for edge in graph.edge_references() {
        let (mut from, to) = (edge.source().index(), edge.target().index());
        if heights[from] - heights[to] > LONGEST_EDGE_IN_RANKS {
            from = boxes.len();
            boxes.push(measure(&graph[edge.source()], Role::Stub)?);
        }
        edges.push([from, to]);
    }

    let top = if picture.title.is_empty() { PADDING } else { PADDING * 2.0 + LINE_HEIGHT };
    let routes = place(&mut boxes, &edges, [PADDING, top])?;
    let corners = boxes.iter().map(|b| [b.corner[0] + b.size[0], b.corner[1] + b.size[1]]);
    let extremes = corners.chain(routes.iter().flatten().copied());
    let title = [PADDING + text_width(&picture.title), top];
    let far = extremes.fold(title, |a, b| [a[0].max(b[0]), a[1].max(b[1])]);
    let arrows = routes.into_iter().zip(graph.edge_weights());
    let arrows = arrows.map(|(points, &operand)| Arrow { points, operand }).collect();
    Ok(Drawing { title: &picture.title, size: far.map(|side| side + PADDING), boxes, arrows })
}

/// For each node, the longest path from it to one that has no users.
fn heights(picture: &Picture) -> Vec<usize> {
    let mut heights = vec![0; picture.graph.node_count()];
    for node in picture.graph.node_indices().rev() {
        let above_users = picture.graph.neighbors(node).map(|user| heights[user.index()] + 1);
        heights[node.index()] = above_users.max().unwrap_or(0);
    }
    heights
}

fn text_width(text: &str) -> f64 {
    // Characters beyond the alphabets are mostly twice as wide.
    text.chars().map(|c| if c < '\u{2e80}' { CHARACTER_WIDTH } else { 2.0 * CHARACTER_WIDTH }).sum()
}

fn measure(node: &Node, role: Role) -> Result<Box<'_>, LayoutError> {
    let mut measured = Box { node, role, corner: [0.0; 2], size: [0.0; 2], bodies: Vec::new() };
    let width = measured.lines().iter().map(|line| text_width(line)).fold(0.0, f64::max);
    let heading = measured.lines().len() as f64 * LINE_HEIGHT + PADDING * 1.5;
    let (mut left, mut height) = (PADDING, heading);
    for body in node.bodies.iter().filter(|_| role != Role::Stub) {
        let body = draw(body)?;
        let corner = [left, heading];
        (left, height) =
            (left + body.size[0] + PADDING, height.max(heading + body.size[1] + PADDING));
        measured.bodies.push((corner, body));
    }
    measured.size = [left.max(width + 2.0 * PADDING), height];
    Ok(measured)
}

/// Sets each box's corner, and gives each edge's route. The only user of the layout library.
fn place(
    boxes: &mut [Box],
    edges: &[[usize; 2]],
    [marginx, marginy]: Point,
) -> Result<Vec<Vec<Point>>, LayoutError> {
    let mut graph: Graph<NodeLabel, EdgeLabel, GraphLabel> =
        Graph::new(GraphOptions { multigraph: true, ..GraphOptions::default() });
    let spacing =
        GraphLabel { nodesep: 22.0, ranksep: 30.0, edgesep: 12.0, ..GraphLabel::default() };
    graph.set_graph(GraphLabel { marginx, marginy, ..spacing });
    for (index, &mut Box { size: [width, height], .. }) in boxes.iter_mut().enumerate() {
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
    dugong::layout(&mut graph).map_err(|error| LayoutError(error.to_string()))?;

    let lost = || LayoutError("a node or an edge was not placed".into());
    for (index, placed) in boxes.iter_mut().enumerate() {
        let (x, y) = graph.node(&index.to_string()).and_then(|n| n.x.zip(n.y)).ok_or_else(lost)?;
        placed.corner = [x - placed.size[0] / 2.0, y - placed.size[1] / 2.0];
    }
    let route = |[from, to, name]: [String; 3]| {
        let edge = graph.edge(&from, &to, Some(&name)).ok_or_else(lost)?;
        Ok(edge.points.iter().map(|point| [point.x, point.y]).collect())
    };
    keys.map(route).collect()
}
