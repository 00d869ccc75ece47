//! Instructions between the IR and bytes. They name virtual registers until the allocator gives
//! each a location.

use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    General,
    Vector,
}

/// Offsets are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Register(Class, u8),
    Frame(usize),
    /// Among the constants, which precede the code.
    Pool(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub u32);

#[derive(Clone, Copy, Debug)]
pub struct Address<R> {
    /// Without one, the address is in the frame.
    pub base: Option<R>,
    /// With its scale: 1, 2, 4 or 8.
    pub index: Option<(R, u8)>,
    pub displacement: i32,
}

/// What every target has. `O` is an opcode of one target's own.
#[derive(Clone, Copy, Debug)]
pub enum Action<O> {
    /// Computes a vector from vectors.
    Vector(O),
    Move(Class),

    /// These work on general registers.
    Add,
    Multiply,
    /// Adds to a counter, in place.
    Step(u32),
    /// The first 32 bits of a vector, unsigned.
    ToGeneral,
    FromGeneral,
    /// Of 32 bits, unsigned.
    LoadGeneral,

    /// These two move the instruction's `bytes`: a power of two, unless the target has masks.
    Load,
    Store {
        is_streamed: bool,
    },
    /// Repeats an element of `size` bytes.
    LoadSplat {
        size: u8,
    },
    /// These two move an element among the first 16 bytes. `Insert` keeps its operand's others.
    Insert {
        size: u8,
        lane: u8,
    },
    Extract {
        size: u8,
        lane: u8,
    },
    Prefetch,

    Label(Label),
    Jump(Label),
    /// Tests the first 32 bits of a vector.
    JumpIfFirstClear(Label),
    JumpIfAllClear(Label),
    /// These two compare general registers, unsigned.
    JumpIfBelow(Label),
    JumpUnlessBelow(Label),
    /// Runs the patch whose address is the operand, and keeps every register.
    Patch,
    /// What is defined before a loop and used in it must last until its end.
    BeginLoop,
    EndLoop,
}

#[derive(Clone, Debug)]
pub struct Instruction<O, R = Register> {
    pub action: Action<O>,
    /// How much of a vector matters.
    pub bytes: usize,
    pub result: Option<R>,
    pub operands: SmallVec<[R; 3]>,
    pub address: Option<Address<R>>,
    /// Whether it overwrites its first operand, which is copied first if it is still needed.
    pub is_tied: bool,
    /// About how often it runs.
    pub frequency: f32,
}

/// An instruction after allocation.
pub type Placed<O> = Instruction<O, Location>;

impl<O> Instruction<O> {
    pub fn new(action: Action<O>, bytes: usize, operands: &[Register]) -> Self {
        let (is_tied, operands) = (matches!(action, Action::Insert { .. }), operands.into());
        Self { action, bytes, result: None, operands, address: None, is_tied, frequency: 1.0 }
    }

    pub fn at(self, address: Address<Register>) -> Self {
        Self { address: Some(address), ..self }
    }
}

impl<O: Copy, R: Copy> Instruction<O, R> {
    pub fn uses(&self) -> impl Iterator<Item = R> {
        let base = self.address.and_then(|address| address.base);
        let index = self.address.and_then(|address| address.index).map(|(index, _)| index);
        self.operands.iter().copied().chain(base).chain(index)
    }

    pub fn map<T>(&self, mut each: impl FnMut(R) -> T) -> Instruction<O, T> {
        let Self { action, bytes, is_tied, frequency, .. } = *self;
        let address = self.address.map(|Address { base, index, displacement }| Address {
            base: base.map(&mut each),
            index: index.map(|(index, scale)| (each(index), scale)),
            displacement,
        });
        let (result, operands) =
            (self.result.map(&mut each), self.operands.iter().copied().map(each).collect());
        Instruction { action, bytes, result, operands, address, is_tied, frequency }
    }
}

/// The size of the smallest vector register that holds so many bytes.
pub fn register_size(bytes: usize) -> usize {
    bytes.next_power_of_two().max(16)
}

impl<O> Action<O> {
    /// Whether code may be entered or left here.
    pub fn is_control(&self) -> bool {
        use Action::*;
        matches!(
            self,
            Label(_)
                | Jump(_)
                | JumpIfFirstClear(_)
                | JumpIfAllClear(_)
                | JumpIfBelow(_)
                | JumpUnlessBelow(_)
                | BeginLoop
                | EndLoop
        )
    }
}
