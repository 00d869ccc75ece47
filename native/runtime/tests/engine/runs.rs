//! How a run behaves: pauses, memory, and bad arguments.

use crate::generator::counter_below;
use crate::harness::{Case, run};
use rexla_hlo::{BinaryOp, Op, UnaryOp};
use rexla_runtime::{Executable, Output, Progress, ResultBuffer, Run, TimeSlice};
use rexla_tensor::{ArrayShape, Buffer, DType, OutOfMemory, Scalar};
use std::cell::Cell;
use std::sync::Arc;

fn compile(case: Case, results: &[rexla_hlo::Id]) -> (Arc<Executable>, Vec<rexla_tensor::Literal>) {
    let (graph, arguments) = case.finish(results);
    (Arc::new(Executable::compile(&graph).unwrap()), arguments)
}

/// A loop that writes its counter at that position of a buffer.
#[test]
fn a_long_loop_pauses_and_goes_on() {
    let mut case = Case::new();
    let buffer = case.argument(ArrayShape::new(DType::S32, &[100_000]), []);
    let zero = case.builder.scalar(DType::S32, Scalar::Int(0)).unwrap();
    let initial = case.add(Op::Tuple, &[zero, buffer]);
    let state = case.builder[initial].shape.clone();

    let mut body = Case::new();
    let parameter = body.builder.parameter(0, state.clone()).unwrap();
    let [counter, written] = [0, 1].map(|index| body.add(Op::GetTupleElement(index), &[parameter]));
    let update = body.add(Op::Reshape([1][..].into()), &[counter]);
    let written = body.add(Op::DynamicUpdateSlice, &[written, update, counter]);
    let one = body.builder.scalar(DType::S32, Scalar::Int(1)).unwrap();
    let counter = body.add(Op::Binary(BinaryOp::Add), &[counter, one]);
    let regions =
        vec![counter_below(100_000, &state), Arc::new(body.finish(&[counter, written]).0)];
    let result = case.builder.add_with_regions(Op::While, &[initial], regions).unwrap();

    let (executable, arguments) = compile(case, &[result, buffer]);
    let (results, pauses) = run(&executable, &arguments);
    assert!(pauses > 0 && executable.work().is_none());
    assert!(results[1].scalars().eq((0..100_000).map(Scalar::Int)));
    assert!(results[2].scalars().all(|untouched| untouched == Scalar::Int(0)));
}

#[test]
fn a_deep_graph_needs_no_deep_stack() {
    let work = || {
        let mut case = Case::new();
        let mut x = case.argument(ArrayShape::new(DType::F32, &[2, 3]), (1..).map(Scalar::Int));
        for step in 0..20_000 {
            let op = [Op::Unary(UnaryOp::Negate), Op::Reverse([step % 2][..].into())];
            x = case.add(op[step / 5000 % 2].clone(), &[x]);
        }
        let (executable, arguments) = compile(case, &[x]);
        assert_eq!(run(&executable, &arguments).0, arguments);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

fn negation(dims: &[usize]) -> Arc<Executable> {
    let mut case = Case::new();
    let x = case.argument(ArrayShape::new(DType::F32, &[]), []);
    let repeated = case.add(Op::Broadcast { dims: dims.into(), axes: Default::default() }, &[x]);
    let negated = case.add(Op::Unary(UnaryOp::Negate), &[repeated]);
    compile(case, &[negated]).0
}

fn error_of(executable: Arc<Executable>, arguments: &[&[u8]]) -> String {
    Run::<Buffer>::new(executable)
        .resume(arguments, TimeSlice::UNLIMITED)
        .err()
        .unwrap()
        .to_string()
}

#[test]
fn bad_arguments_and_impossible_sizes_are_errors() {
    assert_eq!(error_of(negation(&[2]), &[]), "expected 1 arguments, got 0");
    assert_eq!(
        error_of(negation(&[2]), &[&[0; 3]]),
        "expected argument 0 to be f32[], which is 4 bytes, got 3 bytes"
    );
    assert_eq!(
        error_of(negation(&[1 << 58]), &[&[0; 4]]),
        "out of memory: cannot allocate 1152921504606846976 bytes for negate, broadcast giving f32[288230376151711744]"
    );
}

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counted(Buffer);

impl ResultBuffer for Counted {
    fn allocate(bytes: usize) -> Result<Self, OutOfMemory> {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        Buffer::zeroed(bytes).map(Self)
    }

    fn destination(&mut self) -> rexla_tensor::Destination<'_> {
        self.0.destination()
    }
}

impl std::ops::Deref for Counted {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[test]
fn a_misaligned_argument_is_read_and_the_result_takes_one_buffer() {
    let mut bytes = Buffer::zeroed(5).unwrap();
    bytes[1..].copy_from_slice(&1.5f32.to_ne_bytes());
    let progress =
        Run::<Counted>::new(negation(&[100])).resume(&[&bytes[1..]], TimeSlice::UNLIMITED).unwrap();
    let Progress::Finished(outputs) = progress else { panic!("there is no time slice") };
    let [Output::Buffer(result)] = &outputs[..] else { panic!("expected one buffer") };
    assert_eq!(**result, (-1.5f32).to_ne_bytes().repeat(100));
    assert_eq!(ALLOCATIONS.get(), 1);
}

#[test]
fn work_is_imminent_only_if_few_steps_come_before_it() {
    let imminent = |rounds: usize| {
        let mut case = Case::new();
        let mut small = case.fractions(DType::F32, &[8, 8]);
        for _ in 0..rounds {
            let order = rexla_hlo::Sort { axis: 1, descending: false, keep: 8, positions: false };
            let transposed = case.add(Op::Transpose([1, 0][..].into()), &[small]);
            small = case.add(Op::Sort(order), &[transposed]);
        }
        let large = rexla_compose::compose(&mut case.builder, "large", &[small], |_, x| {
            x[0].broadcast(&[100_000, 8, 8], &[1, 2]).unary(UnaryOp::Exp)
        });
        Run::<Buffer>::new(compile(case, &[large.unwrap()]).0).imminent_work()
    };
    let large = rexla_scheduler::parallel::WORTH_SHARING;
    assert!(imminent(2) >= large && imminent(200) < large);
}
