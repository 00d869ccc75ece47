//! From a range of a flat index to ranges of its axes, and from those to the ranges of loops.

use crate::emit::Stretch;
use smallvec::SmallVec;
use std::ops::Range;

pub type Ranges = SmallVec<[Range<usize>; 8]>;

/// The sizes of some axes, and a range of the row-major index over them.
pub type Group<'a> = (&'a [usize], Range<usize>);

/// Visits each combination of the groups' boxes.
pub fn for_each_product(groups: &[Group], ranges: &mut Ranges, visit: &mut dyn FnMut(&mut Ranges)) {
    match groups {
        [] => visit(ranges),
        [(sizes, flat)] => for_each_box(sizes, flat.clone(), ranges, visit),
        [(sizes, flat), rest @ ..] => for_each_box(sizes, flat.clone(), ranges, &mut |ranges| {
            for_each_product(rest, ranges, visit)
        }),
    }
}

/// Covers a range of the row-major index over `sizes` with boxes, in order. Each is pushed onto
/// `ranges` for as long as it is visited.
fn for_each_box(
    sizes: &[usize],
    flat: Range<usize>,
    ranges: &mut Ranges,
    visit: &mut dyn FnMut(&mut Ranges),
) {
    let Some((_, inner_sizes)) = sizes.split_first() else { return visit(ranges) };
    if inner_sizes.is_empty() {
        ranges.push(flat);
        visit(ranges);
        ranges.pop();
        return;
    }
    let (inner, mut start) = (inner_sizes.iter().product::<usize>(), flat.start);
    while start < flat.end {
        let (row, column, left) = (start / inner, start % inner, flat.end - start);
        let (rows, end) = if column == 0 && left >= inner {
            (left / inner, inner)
        } else {
            (1, inner.min(column + left))
        };
        ranges.push(row..row + rows);
        for_each_box(inner_sizes, column..end, ranges, visit);
        ranges.pop();
        start += rows * (end - column);
    }
}

/// The counts of a stretch's loop that fall to a `range` of its axis. A ragged one starts where
/// whole steps of the next `wider` one end.
pub fn counts(stretch: &Stretch, range: &Range<usize>, wider: Option<usize>) -> Range<usize> {
    let (start, end) = (range.start.max(stretch.first), range.end.min(stretch.end));
    if start >= end {
        return 0..0;
    }
    let (start, end, step) = (start - stretch.first, end - stretch.first, stretch.step);
    if !stretch.is_ragged {
        let first = start.next_multiple_of(step);
        return if first < end {
            first..end.min(stretch.end - stretch.first - step + 1)
        } else {
            0..0
        };
    }
    let start = wider.map_or(start, |wider| end - (end - start) % wider);
    if end - start >= step { start..end - step + 1 } else { 0..0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_cover_their_range_once_and_in_order() {
        for (start, end) in (0..60).flat_map(|start| (start + 1..=60).map(move |end| (start, end)))
        {
            let mut covered = Vec::new();
            for_each_box(&[3, 4, 5], start..end, &mut Ranges::new(), &mut |ranges| {
                for i in ranges[0].clone() {
                    for j in ranges[1].clone() {
                        covered.extend(ranges[2].clone().map(|k| 20 * i + 5 * j + k));
                    }
                }
            });
            assert_eq!(covered, Vec::from_iter(start..end));
        }
    }
}
