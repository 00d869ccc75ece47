//! Runs one op over arrays of bytes.

use rexla_elementwise::{self as elementwise, Element};
use rexla_hlo::Op;
use rexla_tensor::{Buffer, DType};
use rexla_vector::{Access, Bounds, Builder, Routine, Target};

const LANES: usize = 64;

/// An operand of one element is a constant. The others have as many elements as each other.
pub fn run(op: &Op, dtype: DType, operands: &[&[u8]]) -> (DType, Vec<u8>) {
    let count = operands.iter().map(|bytes| bytes.len() / dtype.width()).max().unwrap();
    let padded = count.next_multiple_of(LANES);
    let mut builder = Builder::new(operands.len(), 1);
    let counter = builder.begin_loop(Bounds::Fixed(0..padded), LANES);
    let access = |buffer: usize, dtype: DType| Access {
        counters: [(counter, dtype.width() as isize)].into_iter().collect(),
        lanes: LANES,
        stride: dtype.width() as isize,
        ..Access::at(rexla_vector::Buffer(buffer), 0)
    };
    let operand = |(buffer, bytes): (usize, &&[u8])| match bytes.len() == dtype.width() {
        true => elementwise::constant(&mut builder, dtype, bytes),
        false => elementwise::load(&mut builder, dtype, &access(buffer, dtype)),
    };
    let elements: Vec<Element> = operands.iter().enumerate().map(operand).collect();
    let result = elementwise::apply(&mut builder, op, &elements);
    elementwise::store(&mut builder, &result, &access(operands.len(), result.dtype), false);
    builder.end_loop();

    let kernel = Routine::new(&builder.finish(), Target::of_host());
    let pad = |bytes: &&[u8]| [bytes, &vec![0; padded * dtype.width() - bytes.len()][..]].concat();
    let inputs: Vec<Vec<u8>> = operands.iter().map(pad).collect();
    let inputs: Vec<&[u8]> = inputs.iter().map(Vec::as_slice).collect();
    let mut output = vec![0; padded * result.dtype.width()];
    kernel.run(
        &inputs,
        &mut [&mut output],
        &[],
        &mut Buffer::zeroed(kernel.frame_bytes()).unwrap(),
    );
    output.truncate(count * result.dtype.width());
    (result.dtype, output)
}
