//! Runs a computation on literals.

use rexla_hlo::Computation;
use rexla_runtime::{Executable, Output, Progress, Run, TimeSlice};
use rexla_tensor::{Buffer, Literal, packing};
use std::sync::Arc;

pub fn run(computation: &Computation, arguments: &[Literal]) -> Result<Vec<Literal>, String> {
    let executable = Arc::new(Executable::compile(computation).map_err(|error| error.to_string())?);
    let pack = |literal: &Literal| {
        let mut packed = vec![0; literal.shape().packed_bytes()];
        packing::pack(literal.shape().dtype, literal.bytes(), &mut packed);
        packed
    };
    let packed: Vec<Vec<u8>> = arguments.iter().map(pack).collect();
    let packed: Vec<&[u8]> = packed.iter().map(Vec::as_slice).collect();
    let Progress::Finished(outputs) =
        Run::<Buffer>::new(executable).resume(&packed, TimeSlice::UNLIMITED).unwrap()
    else {
        panic!("the run paused")
    };
    let results = outputs.iter().zip(computation.result_shape().leaves()).map(|(output, shape)| {
        let bytes = match output {
            Output::Argument(index) => packed[*index],
            Output::Small(bytes) => bytes,
            Output::Buffer(buffer) => buffer,
        };
        Literal::new(shape.clone(), |out| packing::unpack(shape.dtype, bytes, out)).unwrap()
    });
    Ok(results.collect())
}
