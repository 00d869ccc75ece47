//! The groups by which a profile is totalled.

use crate::source;
use rexla_hlo::{Computation, Family, Fusion, Id, Op};

/// A fusion is of the kind of its weightiest op.
pub fn kind(graph: &Computation, id: Id) -> &'static str {
    if graph[id].op == Op::Fusion(Fusion::Attention) {
        return "attention";
    }
    let members = source::by_weight(graph, id);
    let has = |is: fn(&Op) -> bool| members.iter().any(|member| is(&member.op));
    let is_product = |op: &Op| *op == Op::Binary(rexla_hlo::BinaryOp::Multiply);
    let has_windows = has(|op| matches!(op, Op::Windows(_) | Op::Convolution(_)));
    match members[0].op.family() {
        Family::Matmul if has_windows => "convolution",
        Family::Matmul => "matmul",
        Family::Reduction if has_windows && has(is_product) => "convolution",
        Family::Reduction if has_windows => "window reduction",
        Family::Reduction => "reduction",
        Family::Scan => "scan",
        Family::Sort => "sort",
        Family::Fourier => "FFT",
        Family::Factorisation => "factorisation",
        Family::Control => "control flow",
        Family::Callback => "callback",
        Family::Source
        | Family::Elementwise
        | Family::Movement
        | Family::Indexing
        | Family::Fusion
        | Family::Unsupported => {
            if has(|op| op.family() == Family::Indexing) {
                "gather or scatter"
            } else if has(|op| op.is_elementwise() && !matches!(op, Op::Convert(_))) {
                "elementwise"
            } else {
                "copy"
            }
        }
    }
}

/// One name for a part of all the blocks of a model: `blocks.3.ffn.gate` is in `blocks.*.ffn`. A number
/// at the very end, as in `dense_0`, tells different layers apart, and stays.
pub fn layer_group(layer: &str) -> String {
    let is_separator = |c| matches!(c, '.' | '/');
    let (mut group, mut end) = (String::new(), None);
    let mut follows_a_number = false;
    for part in layer.split_inclusive(is_separator) {
        let name = part.trim_end_matches(is_separator);
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_numbered = stem != name && (stem.is_empty() || stem.ends_with('_') && name != part);
        group += &if is_numbered { format!("{stem}*") } else { name.into() };
        if is_numbered || follows_a_number {
            end = Some(group.len());
        }
        follows_a_number = is_numbered;
        group += &part[name.len()..];
    }
    group.truncate(end.unwrap_or(group.len()));
    group
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbered_blocks_are_one_group() {
        for (layer, group) in [
            ("decoder.blocks.29.ffn.gate", "decoder.blocks.*.ffn"),
            ("blocks.0", "blocks.*"),
            ("stages.1.blocks.12.conv.kernel", "stages.*.blocks.*.conv"),
            ("jit(f)/Block_3/Dense_0/dot_general", "jit(f)/Block_*/Dense_*/dot_general"),
            ("gradient of dense_1", "gradient of dense_1"),
            ("embedder.fc2.output", "embedder.fc2.output"),
        ] {
            assert_eq!(super::layer_group(layer), group);
        }
    }
}
