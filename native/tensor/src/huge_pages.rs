//! Linux's pages of 2 MB. They fault in faster, and are read up to a third faster.
#![allow(unsafe_code)]

pub const HUGE_PAGE: usize = 2 << 20;

/// Asks for them under large memory that has not been touched yet.
pub fn prefer<T>(memory: &mut [T]) {
    let skipped = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let bytes = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range is inside `memory`, and this advice changes no contents.
        unsafe {
            libc::madvise(memory.as_mut_ptr().byte_add(skipped).cast(), bytes, libc::MADV_HUGEPAGE)
        };
    }
}

/// Moves whatever is at this address to one, if the system can.
#[allow(unused_variables, reason = "only Linux can")]
pub fn collapse(address: usize) {
    #[cfg(target_os = "linux")]
    {
        // Since Linux 6.1. The libc crate has it only for glibc.
        const MADV_COLLAPSE: i32 = 25;
        // SAFETY: this advice changes no contents, whoever owns them, and refuses what is not mapped.
        unsafe {
            libc::madvise(std::ptr::without_provenance_mut(address), HUGE_PAGE, MADV_COLLAPSE)
        };
    }
}

/// Whether the system's owner allows them. [`collapse`] would go ahead either way.
pub fn are_turned_on() -> bool {
    let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    setting.is_ok_and(|setting| !setting.contains("[never]"))
}
