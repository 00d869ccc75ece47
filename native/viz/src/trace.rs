//! Writes a profile's timeline in Chrome's trace event format.

use crate::report::{Bar, Report};
use rexla_hlo::Location;
use serde_json::json;

pub fn write(report: &Report) -> String {
    let lanes = report.timeline.iter().map(|bar| bar.0 + 1).max().unwrap_or(0);
    let process = json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "Rexla"}});
    let threads = (1..=lanes).map(|lane| {
        json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": lane, "args": {"name": "runs"}})
    });
    let spans = report.timeline.iter().map(|&Bar(lane, module, op, start, length)| {
        let module = &report.modules[module];
        let (name, category, details) = match op.map(|op| &module.ops[op]) {
            None => (module.name.clone(), "module", json!({"peak_memory": module.peak_memory})),
            Some(op) => {
                let at = Location { name: op.layer.clone(), file: op.file.clone(), line: op.line };
                let source = (at != Location::default()).then(|| at.to_string());
                let details = json!({
                    "op": op.name, "shape": op.shape, "source": source, "flops": op.flops, "bytes": op.bytes
                });
                (op.summary.clone(), "op", details)
            }
        };
        json!({
            "ph": "X", "name": name, "cat": category, "ts": start, "dur": length,
            "pid": 1, "tid": lane + 1, "args": details
        })
    });
    let events: Vec<_> =
        [process].into_iter().chain(threads).chain(spans).map(|e| e.to_string()).collect();
    format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
}
