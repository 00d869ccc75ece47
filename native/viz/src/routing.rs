//! Routes edges so that they cross no box: straight down beside a row of boxes, and sideways only
//! in the gaps between rows. Each edge has its own place on the boxes at its ends.

use std::collections::HashMap;

/// Room for an arrow's head and its operand's number.
pub const PORT_GAP: f64 = 20.0;
/// The straight stretch before a box, beside which the number stands.
const APPROACH: f64 = 12.0;

pub type Point = [f64; 2];

#[derive(Clone, Copy)]
pub struct Frame {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// A vertical stretch of an edge.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub x: f64,
    pub top: f64,
    pub bottom: f64,
}

/// At least two stretches, with a curve from each to the next.
pub type Route = Vec<Stretch>;

impl Frame {
    fn centre(&self) -> Point {
        [self.x + self.width / 2.0, self.y + self.height / 2.0]
    }
}

/// The boxes of a row share the height of their centres.
fn row_at(y: f64) -> i64 {
    (y + 0.1).round() as i64
}

pub fn route(frames: &[Frame], edges: &[[usize; 2]], bends: &[Vec<Point>]) -> Vec<Route> {
    let mut rows: HashMap<i64, f64> = HashMap::new();
    for frame in frames {
        let tallest = rows.entry(row_at(frame.centre()[1])).or_default();
        *tallest = tallest.max(frame.height);
    }
    let past_row = |[x, y]: Point| {
        let height = rows.get(&row_at(y))?;
        Some(Stretch { x, top: y - height / 2.0, bottom: y + height / 2.0 })
    };
    let route = |(ends, bends): (&[usize; 2], &Vec<Point>)| {
        let [from, to] = ends.map(|end| frames[end]);
        let between = bends.iter().filter(|[_, y]| from.y + from.height < *y && *y < to.y);
        let points = [from.centre()].into_iter().chain(between.copied()).chain([to.centre()]);
        let mut route: Route = points.filter_map(past_row).collect();
        let last = route.len() - 1;
        route[0].top = from.y + from.height;
        (route[last].top, route[last].bottom) = (route[last].top - APPROACH, to.y);
        route
    };
    let mut routes: Vec<Route> = edges.iter().zip(bends).map(route).collect();

    for side in [0, 1] {
        let mut by_box: Vec<Vec<(f64, &mut f64)>> = frames.iter().map(|_| Vec::new()).collect();
        for (ends, route) in edges.iter().zip(&mut routes) {
            let (own, next) = if side == 0 { (0, 1) } else { (route.len() - 1, route.len() - 2) };
            // An edge leaves leaning toward where it goes, and arrives as straight as it can.
            let wanted =
                if side == 0 { route[own].x.midpoint(route[next].x) } else { route[next].x };
            by_box[ends[side]].push((wanted, &mut route[own].x));
        }
        frames.iter().zip(by_box).for_each(|(frame, ports)| spread(frame, ports));
    }
    routes
}

/// Puts each port as near to where it is wanted as the box and the other ports allow.
fn spread(frame: &Frame, mut ports: Vec<(f64, &mut f64)>) {
    ports.sort_by(|a, b| a.0.total_cmp(&b.0));
    let gap = PORT_GAP.min(frame.width / (ports.len() + 1) as f64);
    let mut earliest = frame.x + gap;
    for (after, (wanted, x)) in (1..=ports.len()).rev().zip(ports) {
        *x = wanted.min(frame.x + frame.width - gap * after as f64).max(earliest);
        earliest = *x + gap;
    }
}
