//! Joins what a profile measured to what its graphs say: costs, rates and source lines.
//!
//! Times are in microseconds.

use crate::{Stages, kinds, source};
use rexla_hlo::{Computation, Id, Location, Op};
use rexla_kernels::peaks::Peaks;
use rexla_runtime::{Executable, Log, ModuleLog, Total};
use serde::Serialize;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub struct Report {
    pub modules: Vec<ModuleReport>,
    pub peaks: Peaks,
    pub(crate) timeline: Vec<Bar>,
    pub is_timeline_whole: bool,
}

#[derive(Serialize)]
pub struct ModuleReport {
    #[serde(skip)]
    executable: Arc<Executable>,
    pub name: String,
    pub runs: u64,
    pub time: f64,
    /// Arguments, constants, and the most that a run held beside them.
    pub peak_memory: usize,
    pub ops: Vec<OpReport>,
}

#[derive(Serialize)]
pub struct OpReport {
    pub name: String,
    pub summary: String,
    pub shape: String,
    pub kind: &'static str,
    pub layer: Option<String>,
    pub layer_group: Option<String>,
    /// The file's own name, and the line.
    pub place: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub runs: u64,
    pub time: f64,
    pub average_time: f64,
    /// Of one run, as are the bytes.
    pub flops: f64,
    pub bytes: f64,
    /// The runs that had to copy an array before they could update it.
    pub copies: u64,
    /// The type of a matmul's largest operand.
    pub weights: Option<&'static str>,
    pub flops_per_second: f64,
    pub bytes_per_second: f64,
    pub compute_utilization: f64,
    pub memory_utilization: f64,
}

/// A stretch of the timeline: a lane, a module, one of its ops or else a whole run, a start and a
/// length. Runs that overlap are in different lanes.
#[derive(Serialize)]
pub struct Bar(pub usize, pub usize, pub Option<usize>, pub f64, pub f64);

impl Report {
    /// `twins` has, for some of the modules, the same program compiled again with its source
    /// lines. One that came out differently is ignored.
    pub fn new(log: &Log, twins: &[Option<Arc<Executable>>], peaks: Peaks) -> Self {
        let modules = log.modules.iter().enumerate().map(|(index, module)| {
            let twin = twins.get(index).and_then(Option::as_ref);
            let twin =
                twin.filter(|twin| are_alike(twin.computation(), module.executable.computation()));
            ModuleReport::new(module, twin.unwrap_or(&module.executable), peaks)
        });
        let (timeline, is_timeline_whole) = (timeline(log), log.is_timeline_whole);
        Self { modules: modules.collect(), peaks, timeline, is_timeline_whole }
    }
}

fn are_alike(a: &Computation, b: &Computation) -> bool {
    a.size() == b.size()
        && a.instructions().zip(b.instructions()).all(|((_, a), (_, b))| {
            (a.op.name(), &a.operands, &a.shape) == (b.op.name(), &b.operands, &b.shape)
                && a.regions.iter().zip(&b.regions).all(|(a, b)| are_alike(a, b))
        })
}

impl ModuleReport {
    fn new(log: &ModuleLog, executable: &Arc<Executable>, peaks: Peaks) -> Self {
        let graph = executable.computation();
        let mut sites = HashMap::new();
        find_sites(graph, "", None, &mut sites);
        let ops = executable.op_names().into_iter().zip(&log.ops);
        let ops =
            ops.map(|(name, &total)| OpReport::new(&sites[&name], name, total, peaks)).collect();

        let arguments = graph.parameter_shapes().flat_map(|shape| shape.leaves());
        let constants =
            sites.values().filter_map(|site| Some(site.graph[site.id].literal()?.shape()));
        let given: usize = arguments.chain(constants).map(|array| array.bytes()).sum();
        Self {
            executable: Arc::clone(executable),
            name: graph.name().into(),
            runs: log.total.runs,
            time: microseconds(log.total.time),
            peak_memory: given + log.peak_bytes,
            ops,
        }
    }

    pub(crate) fn stages(&self) -> Stages<'_> {
        let written = self.executable.written().map(|written| &**written);
        Stages { written, optimized: Some(self.executable.computation()) }
    }
}

struct Site<'a> {
    graph: &'a Computation,
    id: Id,
    location: Option<&'a Location>,
}

/// An op that does not know its source, as in a loop that a pass made, takes the loop's.
fn find_sites<'a>(
    graph: &'a Computation,
    scope: &str,
    around: Option<&'a Location>,
    sites: &mut HashMap<String, Site<'a>>,
) {
    for (id, instruction) in graph.instructions() {
        let location = source::locations(graph, id).first().copied().or(around);
        sites.insert(format!("{scope}{}", graph.label(id)), Site { graph, id, location });
        if !matches!(instruction.op, Op::Fusion(_)) {
            for (index, region) in instruction.regions.iter().enumerate() {
                find_sites(region, &format!("{scope}{}", graph.scope(id, index)), location, sites);
            }
        }
    }
}

impl OpReport {
    fn new(&Site { graph, id, location }: &Site, name: String, total: Total, peaks: Peaks) -> Self {
        // The ops inside have rows of their own.
        let is_control = matches!(graph[id].op, Op::While | Op::Conditional);
        let (flops, bytes) =
            (if is_control { 0.0 } else { graph.flops_of(id) }, graph.bytes_of(id));
        let average_time = microseconds(total.time) / total.runs.max(1) as f64;
        let rate = |amount: f64| if average_time > 0.0 { amount / average_time * 1e6 } else { 0.0 };
        let Location { name: layer, file, line } = location.cloned().unwrap_or_default();
        let layer =
            layer.or_else(|| source::layer(&source::locations(graph, id)).map(String::from));
        let (kind, own_name) = (
            kinds::kind(graph, id),
            file.as_ref().and_then(|path| path.rsplit(['/', '\\']).next()),
        );
        let operands =
            graph[id].operands.iter().filter_map(|&operand| graph[operand].shape.as_array());
        let weights = operands.max_by_key(|array| array.bytes()).filter(|_| kind == "matmul");
        Self {
            name,
            summary: source::summary(graph, id),
            shape: graph[id].shape.to_string(),
            kind,
            layer_group: layer.as_deref().map(kinds::layer_group),
            layer,
            place: own_name.map(|name| line.map_or(name.into(), |line| format!("{name}:{line}"))),
            copies: total.copies,
            weights: weights.map(|array| array.dtype.name()),
            file,
            line,
            runs: total.runs,
            time: microseconds(total.time),
            average_time,
            flops,
            bytes,
            flops_per_second: rate(flops),
            bytes_per_second: rate(bytes),
            compute_utilization: rate(flops) / peaks.flops_per_second,
            memory_utilization: rate(bytes) / peaks.bytes_per_second,
        }
    }
}

fn timeline(log: &Log) -> Vec<Bar> {
    let mut runs: Vec<_> = log.spans.chunk_by(|_, next| next.op.is_some()).collect();
    runs.sort_by_key(|spans| spans[0].start);
    let (mut busy_until, mut bars) = (Vec::<Instant>::new(), Vec::new());
    for spans in runs {
        let free = busy_until.iter().position(|&end| end <= spans[0].start);
        let lane = free.unwrap_or(busy_until.len());
        busy_until.resize(busy_until.len().max(lane + 1), log.start);
        busy_until[lane] = spans[0].end;
        bars.extend(spans.iter().map(|span| {
            let [start, length] = [span.start - log.start, span.end - span.start].map(microseconds);
            Bar(lane, span.module, span.op, start, length)
        }));
    }
    bars
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1000.0
}
