//! How long an executable's runs take, where its work cannot be told beforehand.

use rexla_scheduler::lock;
use std::sync::Mutex;
use std::time::Duration;

#[derive(Debug, Default)]
pub struct UsualTime(Mutex<Option<Duration>>);

impl UsualTime {
    pub fn get(&self) -> Option<Duration> {
        *lock(&self.0)
    }

    /// Takes a run's time, or nothing for one that was long. On a busy node many runs lose their processor
    /// for a while, so the usual time falls at once and rises slowly.
    pub fn note(&self, time: Option<Duration>) {
        let mut usual = lock(&self.0);
        *usual = time.map(|time| usual.map_or(time, |usual| time.min(usual + usual / 32)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_falls_at_once_rises_slowly_and_is_forgotten_after_a_long_run() {
        let usual = UsualTime::default();
        let after = |micros: Option<u64>| {
            usual.note(micros.map(Duration::from_micros));
            usual.get().map(|time| time.as_micros())
        };
        let runs = [Some(4000), Some(800), Some(4000), Some(4000), None, Some(4000)];
        assert_eq!(
            runs.map(after),
            [Some(4000), Some(800), Some(825), Some(850), None, Some(4000)]
        );
    }
}
