//! Sub-byte integers as Nx stores them: several to a byte, high bits first.

use crate::{Class, DType};

/// Spreads `packed` to one element a byte, filling `out`. Other types are copied.
pub fn unpack(dtype: DType, packed: &[u8], out: &mut [u8]) {
    if !dtype.is_sub_byte() {
        return out.copy_from_slice(packed);
    }
    let bits = dtype.bits();
    for (elements, byte) in out.chunks_mut(8 / bits).zip(packed) {
        for (position, element) in elements.iter_mut().enumerate() {
            let at_top = byte << (position * bits);
            *element = match dtype.class() {
                Class::Signed => (at_top as i8 >> (8 - bits)) as u8,
                _ => at_top >> (8 - bits),
            };
        }
    }
}

/// The reverse of [`unpack`]. The last byte is padded with zeros.
pub fn pack(dtype: DType, unpacked: &[u8], out: &mut [u8]) {
    if !dtype.is_sub_byte() {
        return out.copy_from_slice(unpacked);
    }
    let bits = dtype.bits();
    for (elements, byte) in unpacked.chunks(8 / bits).zip(out) {
        let fields = elements.iter().enumerate().map(|(i, x)| x << (8 - bits) >> (i * bits));
        *byte = fields.sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn high_bits_come_first_and_signs_extend() {
        let (mut unpacked, mut packed) = ([0; 5], [0xff; 2]);
        unpack(DType::S2, &[0b01_11_10_00, 0b11_000000], &mut unpacked);
        assert_eq!(unpacked.map(|x| x as i8), [1, -1, -2, 0, -1]);
        pack(DType::S2, &unpacked, &mut packed);
        assert_eq!(packed, [0b01_11_10_00, 0b11_000000]);
    }
}
