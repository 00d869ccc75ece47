//! What a picture shows, before it has positions: XLA's conventions, as a petgraph graph.

use petgraph::graph::{DiGraph, NodeIndex};
use rexla_hlo::{Computation, Id, Instruction, Op};

const LONGEST_LINE: usize = 56;
const LARGE_PARAMETER_BYTES: usize = 4096;

/// One computation. Nodes are in topological order, and edges lead from operands to users.
pub struct Picture {
    pub title: String,
    /// An edge carries its operand's number where that matters.
    pub graph: DiGraph<Node, Option<usize>>,
    pub root: NodeIndex,
}

pub struct Node {
    /// The first line is the name.
    pub lines: Vec<String>,
    pub tooltip: String,
    pub colours: Colours,
    /// A node with bodies is drawn as a box around them.
    pub bodies: Vec<Picture>,
}

#[derive(Clone, Copy)]
pub struct Colours {
    pub fill: &'static str,
    pub stroke: &'static str,
    pub text: &'static str,
}

impl Picture {
    pub fn new(computation: &Computation) -> Self {
        Self::titled(computation, computation.name())
    }

    fn titled(computation: &Computation, title: &str) -> Self {
        let mut graph = DiGraph::new();
        // The node that each value comes out of. Small constants have none.
        let mut sources: Vec<Option<NodeIndex>> = Vec::new();
        for (id, instruction) in computation.instructions() {
            let source_of = |operand: &Id| sources[operand.index()];
            if is_written_in_users(computation, id) {
                sources.push(instruction.operands.first().and_then(source_of));
                continue;
            }
            let node = graph.add_node(Node::new(computation, id));
            let is_numbered = instruction.operands.len() > 1 && !is_commutative(&instruction.op);
            for (position, operand) in instruction.operands.iter().enumerate() {
                if let Some(source) = source_of(operand) {
                    graph.add_edge(source, node, is_numbered.then_some(position));
                }
            }
            sources.push(Some(node));
        }
        let root = sources[computation.root().index()].expect("the root is always drawn");
        Self { title: one_line(title), graph, root }
    }
}

impl Node {
    fn new(computation: &Computation, id: Id) -> Self {
        let instruction = &computation[id];
        let mut lines = vec![computation.label(id)];
        match &instruction.op {
            Op::Parameter { index, .. } => {
                let name = instruction.location.as_ref().and_then(|at| at.name.as_ref());
                lines[0] = format!(
                    "parameter {index}{}",
                    name.map_or(String::new(), |n| format!(": {n}"))
                );
            }
            Op::Constant(literal) => lines.push(literal.to_string()),
            _ => {}
        }
        if id == computation.root() {
            lines[0].insert_str(0, "ROOT ");
        }
        lines.extend(instruction.op.attributes());
        let operands = instruction.operands.iter().enumerate();
        let inline = operands.filter(|&(_, &operand)| is_written_in_users(computation, operand));
        lines.extend(inline.map(|(position, &id)| {
            format!("operand {position} = {}", inline_text(computation, id))
        }));
        lines.push(instruction.shape.to_string());

        let location = instruction.location.iter().map(ToString::to_string);
        let tooltip: Vec<_> =
            lines.iter().cloned().chain(location).map(|line| printable(&line)).collect();
        Self {
            lines: lines.iter().map(|line| one_line(line)).collect(),
            tooltip: tooltip.join("\n"),
            colours: colours(instruction),
            bodies: bodies(instruction),
        }
    }
}

fn bodies(instruction: &Instruction) -> Vec<Picture> {
    let body = |(index, region): (usize, &rexla_hlo::Region)| {
        let title = match instruction.op {
            Op::Fusion(_) => String::new(),
            Op::While => format!("{}: {}", ["condition", "body"][index], region.name()),
            Op::Conditional => format!("branch {index}: {}", region.name()),
            _ => region.name().into(),
        };
        Picture::titled(region, &title)
    };
    instruction.regions.iter().enumerate().map(body).collect()
}

/// Scalar constants, their broadcasts, and tuple elements.
fn is_written_in_users(computation: &Computation, id: Id) -> bool {
    let is_scalar = |id: Id| computation[id].literal().is_some_and(|x| x.shape().rank() == 0);
    id != computation.root()
        && match computation[id].op {
            Op::GetTupleElement(_) => true,
            Op::Broadcast { .. } => is_scalar(computation[id].operands[0]),
            _ => is_scalar(id),
        }
}

fn inline_text(computation: &Computation, id: Id) -> String {
    let instruction = &computation[id];
    match &instruction.op {
        Op::Constant(literal) => literal.to_string(),
        Op::GetTupleElement(index) if is_written_in_users(computation, instruction.operands[0]) => {
            format!("{}[{index}]", inline_text(computation, instruction.operands[0]))
        }
        Op::GetTupleElement(index) => {
            format!("{}[{index}]", computation.label(instruction.operands[0]))
        }
        _ => inline_text(computation, instruction.operands[0]),
    }
}

fn is_commutative(op: &Op) -> bool {
    matches!(op, Op::Binary(op) if op.is_combiner())
}

fn colours(instruction: &Instruction) -> Colours {
    let light = |fill, stroke| Colours { fill, stroke, text: "#1f2328" };
    let dark = |fill, stroke| Colours { fill, stroke, text: "#ffffff" };
    let bytes =
        || instruction.shape.leaves().iter().map(|a| a.bytes()).fold(0, usize::saturating_add);
    match &instruction.op {
        Op::Parameter { .. } if bytes() >= LARGE_PARAMETER_BYTES => light("#ffb74d", "#c88719"),
        Op::Parameter { .. } => light("#ffe0b2", "#cbae82"),
        Op::Broadcast { .. } => light("#fff9c4", "#cbc693"),
        Op::Dot(_)
        | Op::Convolution(_)
        | Op::Fft { .. }
        | Op::Factor(_)
        | Op::TriangularSolve { .. } => dark("#1565c0", "#003c8f"),
        Op::Reduce { .. }
        | Op::Fold(_)
        | Op::Sort(_)
        | Op::SortBy(_)
        | Op::ArgReduce(_)
        | Op::Scan { .. } => light("#e1bee7", "#af8eb5"),
        Op::While | Op::Conditional | Op::Call | Op::Map => dark("#2e7d32", "#005005"),
        Op::HostCall(_) | Op::Infeed(_) | Op::Outfeed => light("#d7ccc8", "#a69b97"),
        Op::Unsupported(_) => light("#ffcdd2", "#cb9ca1"),
        Op::Fusion(_) => light("#dde3ea", "#8c98a6"),
        Op::Constant(_) | Op::Iota { .. } | Op::Tuple => light("#ffffff", "#9e9e9e"),
        op if op.is_elementwise() => light("#ffffff", "#9e9e9e"),
        _ => light("#c8e6c9", "#97b498"),
    }
}

/// XML cannot hold control characters at all, and a line break would break a box.
fn printable(text: &str) -> String {
    let is_allowed = |c: char| !c.is_control() && !matches!(c, '\u{fffe}' | '\u{ffff}');
    text.chars()
        .map(|c| if is_allowed(c) { c.to_string() } else { c.escape_default().collect() })
        .collect()
}

fn one_line(text: &str) -> String {
    let text = printable(text);
    match text.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
