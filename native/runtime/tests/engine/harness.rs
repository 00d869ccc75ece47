//! Runs a computation both ways and compares.

use fastrand::Rng;
use rexla_hlo::{Builder, Computation, Id, Op};
use rexla_reference::{Interpreter, Value};
use rexla_runtime::{Executable, Output, Progress, Run, RunError, Service, TimeSlice};
use rexla_scheduler::set_threads;
use rexla_tensor::{ArrayShape, Buffer, DType, Literal, Scalar, packing};
use std::sync::Arc;
use std::time::Duration;

/// A graph under construction, with the arguments for its parameters.
pub struct Case {
    pub builder: Builder,
    pub arguments: Vec<Literal>,
}

impl Case {
    pub fn new() -> Self {
        Self { builder: Builder::new("case"), arguments: Vec::new() }
    }

    pub fn argument(&mut self, shape: ArrayShape, values: impl IntoIterator<Item = Scalar>) -> Id {
        self.arguments.push(Literal::from_scalars(shape.clone(), values).unwrap());
        self.builder.parameter(self.arguments.len() - 1, shape.into()).unwrap()
    }

    /// An argument whose sums round differently in each order. As integers they are not all zero.
    pub fn fractions(&mut self, dtype: DType, dims: &[usize]) -> Id {
        let mut rng = Rng::with_seed(self.arguments.len() as u64);
        let values = std::iter::repeat_with(|| Scalar::Float(200.0 * rng.f64() - 100.0));
        self.argument(ArrayShape::new(dtype, dims), values)
    }

    pub fn add(&mut self, op: Op, operands: &[Id]) -> Id {
        self.builder.add(op, operands).unwrap()
    }

    pub fn finish(mut self, results: &[Id]) -> (Computation, Vec<Literal>) {
        let root = self.add(Op::Tuple, results);
        (self.builder.build(root).unwrap(), self.arguments)
    }

    /// Asserts that the engine gives the reference's results, bit for bit.
    pub fn check(self, results: &[Id], context: &str) {
        self.check_with(results, context, same_bits);
    }

    /// Asserts that each number of threads gives the same bits, and gives those.
    pub fn check_on_threads(self, results: &[Id], counts: &[usize]) -> Vec<Literal> {
        let (graph, arguments) = self.finish(results);
        let executable = Arc::new(Executable::compile(&graph).unwrap());
        let mut all = counts.iter().map(|&threads| {
            set_threads(threads).unwrap();
            run(&executable, &arguments).0
        });
        let first = all.next().unwrap();
        assert!(all.all(|other| other == first));
        first
    }

    pub fn check_with(self, results: &[Id], context: &str, agree: impl Fn(Scalar, Scalar) -> bool) {
        let (graph, arguments) = self.finish(results);
        compare(&graph, &graph, &arguments, context, agree);
    }
}

/// Asserts that the engine makes of `graph` what the reference makes of `original`.
pub fn compare(
    graph: &Computation,
    original: &Computation,
    arguments: &[Literal],
    context: &str,
    agree: impl Fn(Scalar, Scalar) -> bool,
) {
    // What runs has been stored and read again, which tests that too.
    let stored = Executable::compile(graph).unwrap().computation().to_bytes();
    let executable =
        Arc::new(Executable::from_optimized(Computation::from_bytes(&stored).unwrap()));
    let (got, _) = run(&executable, arguments);
    let values: Vec<_> = arguments.iter().map(Into::into).collect();
    let mut interpreter = Interpreter::default();
    let result = interpreter.evaluate(original, &values);
    let expected = Value::Tuple([vec![result], interpreter.outfed].concat());
    assert_eq!(got.len(), expected.leaves().len());
    for (result, (got, expected)) in got.iter().zip(expected.leaves()).enumerate() {
        for (index, (got, &expected)) in got.scalars().zip(expected).enumerate() {
            let optimized = executable.computation();
            assert!(
                agree(got, expected),
                "{context}: element {index} of result {result} is {got}, not {expected}\n\
                     {graph}\n{optimized}"
            );
        }
    }
}

/// All NaNs count as one.
pub fn same_bits(a: Scalar, b: Scalar) -> bool {
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
    match (a, b) {
        (Scalar::Float(a), Scalar::Float(b)) => same(a, b),
        (Scalar::Complex(a), Scalar::Complex(b)) => same(a.re, b.re) && same(a.im, b.im),
        _ => a == b,
    }
}

/// Runs with no time to spare, moving the arguments at every pause. Gives the results followed by
/// what was outfed, and the number of pauses. Feeds are served as the reference serves them.
pub fn run(executable: &Arc<Executable>, arguments: &[Literal]) -> (Vec<Literal>, usize) {
    try_run(executable, arguments).unwrap()
}

pub fn try_run(
    executable: &Arc<Executable>,
    arguments: &[Literal],
) -> Result<(Vec<Literal>, usize), RunError> {
    run_in(TimeSlice { time: Some(Duration::ZERO), ..TimeSlice::UNLIMITED }, executable, arguments)
}

pub fn run_in(
    time_slice: TimeSlice,
    executable: &Arc<Executable>,
    arguments: &[Literal],
) -> Result<(Vec<Literal>, usize), RunError> {
    let (mut run, mut pauses) = (Run::<Buffer>::new(Arc::clone(executable)), 0);
    let mut outfed: Vec<Vec<Literal>> = Vec::new();
    loop {
        let packed: Vec<Buffer> = arguments.iter().map(pack).collect();
        let packed = slices(&packed);
        run = match run.resume(&packed, time_slice)? {
            Progress::Finished(outputs) => {
                let shapes = executable.computation().result_shape().leaves();
                outfed.insert(0, literals(&outputs, shapes, &packed));
                return Ok((outfed.concat(), pauses));
            }
            Progress::Suspended(run) => run,
            Progress::Calling { mut run, service, sent } => {
                let mut answer = Vec::new();
                match service {
                    Service::Outfeed(shapes) => outfed.push(literals(&sent, &shapes, &packed)),
                    Service::Infeed(shapes) => answer.extend(shapes.into_iter().map(|shape| {
                        let count = std::iter::repeat(Scalar::Int(outfed.len() as i128));
                        pack(&Literal::from_scalars(shape, count).unwrap())
                    })),
                    Service::Function(_) => unreachable!("these graphs call no function"),
                }
                run.answer(&slices(&answer)).unwrap();
                run
            }
        };
        pauses += 1;
    }
}

fn slices(buffers: &[Buffer]) -> Vec<&[u8]> {
    buffers.iter().map(|buffer| &**buffer).collect()
}

fn literals<'a>(
    outputs: &[Output<Buffer>],
    shapes: impl IntoIterator<Item = &'a ArrayShape>,
    arguments: &[&[u8]],
) -> Vec<Literal> {
    let literal = |(output, shape): (&Output<Buffer>, &ArrayShape)| {
        let bytes = match output {
            Output::Argument(index) => arguments[*index],
            Output::Small(bytes) => bytes,
            Output::Buffer(buffer) => buffer,
        };
        Literal::new(shape.clone(), |out| packing::unpack(shape.dtype, bytes, out)).unwrap()
    };
    outputs.iter().zip(shapes).map(literal).collect()
}

fn pack(literal: &Literal) -> Buffer {
    let mut packed = Buffer::zeroed(literal.shape().packed_bytes()).unwrap();
    packing::pack(literal.shape().dtype, literal.bytes(), &mut packed);
    packed
}
