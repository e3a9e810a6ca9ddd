//! Settings that change from step to step.

use std::f64::consts::PI;
use std::fmt;
use std::sync::Arc;

use sinew_ops_core::sequence::murmur::hash64a;
use sinew_ops_core::{Error, Result};

/// A number for each step of training, such as a learning rate.
///
/// A schedule is a pure function of the step, which counts from 0. It has no state to save or to replay.
///
/// ```
/// # use sinew_train::Schedule;
/// let rate = Schedule::warmup_linear(0.1, 2, 4);
/// assert_eq!(rate.iter().take(5).collect::<Vec<_>>(), [0.0, 0.05, 0.1, 0.05, 0.0]);
/// ```
#[derive(Clone)]
pub struct Schedule(Kind);

#[derive(Clone)]
enum Kind {
    Constant(f64),
    OfStep(Arc<dyn Fn(u64) -> f64 + Send + Sync>),
    OfLength(Arc<dyn Fn(u64) -> Schedule + Send + Sync>),
}

impl Schedule {
    /// Any function of the step.
    pub fn from_fn(value_at: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self {
        Self(Kind::OfStep(Arc::new(value_at)))
    }

    /// The schedule that `for_length` makes of the number of steps in the run. A [`Trainer`](crate::Trainer) supplies
    /// that number, and in a loop of your own [`with_length`](Self::with_length) does.
    pub fn from_length(for_length: impl Fn(u64) -> Self + Send + Sync + 'static) -> Self {
        Self(Kind::OfLength(Arc::new(for_length)))
    }

    /// Always `rate`.
    pub fn constant(rate: f64) -> Self {
        Self(Kind::Constant(rate))
    }

    /// Each of `values` in turn, and then the last for ever. There must be at least one.
    pub fn listed(values: Vec<f64>) -> Result<Self> {
        let Some(last) = values.len().checked_sub(1) else {
            return Err(Error::argument("listed", "values", "at least one number", values));
        };
        Ok(Self::from_fn(move |step| values[step.min(last as u64) as usize]))
    }

    /// `rate` for `steps` steps, and then `schedule` from its start.
    pub fn constant_then(rate: f64, steps: u64, schedule: Self) -> Self {
        if schedule.needs_length() {
            let rest = move |length: u64| schedule.with_length(length.saturating_sub(steps));
            return Self::from_length(move |length| Self::constant_then(rate, steps, rest(length)));
        }
        Self::from_fn(move |step| step.checked_sub(steps).map_or(rate, |later| schedule.at(later)))
    }

    /// `base_rate / (1 + decay · step)`.
    pub fn decaying(base_rate: f64, decay: f64) -> Self {
        Self::from_fn(move |step| base_rate / (1.0 + decay * step as f64))
    }

    /// `start · compoundˢᵗᵉᵖ`, until that reaches `stop`.
    pub fn compounding(start: f64, stop: f64, compound: f64) -> Self {
        Self::from_fn(move |step| {
            // The cap keeps a start of zero from meeting an infinite power.
            let value = start * compound.powf(step as f64).min(f64::MAX);
            if start > stop { value.max(stop) } else { value.min(stop) }
        })
    }

    /// Rises from `max_rate / ratio` to `max_rate` over the first `cut_frac` of `num_steps`, and falls back over the
    /// rest (Howard and Ruder, 2018). It goes on falling after that.
    pub fn slanted_triangular(max_rate: f64, num_steps: u64, cut_frac: f64, ratio: f64) -> Result<Self> {
        const NAME: &str = "slanted_triangular";
        if !(cut_frac > 0.0 && cut_frac < 1.0) {
            return Err(Error::argument(NAME, "cut_frac", "a fraction between 0 and 1", cut_frac));
        }
        if ratio <= 0.0 {
            return Err(Error::argument(NAME, "ratio", "a positive number", ratio));
        }
        let cut = (num_steps as f64 * cut_frac).floor();
        if cut < 1.0 {
            return Err(Error::argument(NAME, "num_steps", "at least 1 / cut_frac", num_steps));
        }
        Ok(Self::from_fn(move |step| {
            let t = step as f64 + 1.0;
            let height = if t < cut { t / cut } else { 1.0 - (t - cut) / (cut * (1.0 / cut_frac - 1.0)) };
            max_rate * (1.0 + height * (ratio - 1.0)) / ratio
        }))
    }

    /// Rises from 0 to `initial_rate` over `warmup_steps`, and falls to 0 at `total_steps`.
    pub fn warmup_linear(initial_rate: f64, warmup_steps: u64, total_steps: u64) -> Self {
        Self::from_fn(move |step| {
            let (part, whole) = if step < warmup_steps {
                (step, warmup_steps)
            } else {
                (total_steps.saturating_sub(step), total_steps.saturating_sub(warmup_steps).max(1))
            };
            initial_rate * (part as f64 / whole as f64)
        })
    }

    /// Rises from 0 to `initial_rate` over `warmup_steps`, and falls along half a cosine to 0 at `total_steps`.
    pub fn warmup_cosine(initial_rate: f64, warmup_steps: u64, total_steps: u64) -> Self {
        let linear = Self::warmup_linear(1.0, warmup_steps, total_steps);
        Self::from_fn(move |step| {
            let height = linear.at(step);
            initial_rate * if step < warmup_steps { height } else { (1.0 - (PI * height).cos()) / 2.0 }
        })
    }

    /// Rises from 0 to `rate` over the share `warmup` of the run, and falls in a line to 0 at its end. It
    /// [learns the run's length](Self::from_length).
    pub fn linear_decay(rate: f64, warmup: f64) -> Result<Self> {
        Self::over_the_run("linear_decay", rate, warmup, Self::warmup_linear)
    }

    /// Rises from 0 to `rate` over the share `warmup` of the run, and falls along half a cosine to 0 at its end. It
    /// [learns the run's length](Self::from_length).
    pub fn cosine_decay(rate: f64, warmup: f64) -> Result<Self> {
        Self::over_the_run("cosine_decay", rate, warmup, Self::warmup_cosine)
    }

    fn over_the_run(name: &'static str, rate: f64, warmup: f64, shape: fn(f64, u64, u64) -> Self) -> Result<Self> {
        if !(0.0..f64::INFINITY).contains(&rate) {
            return Err(Error::argument(name, "rate", "a finite number, 0 or more", rate));
        }
        if !(0.0..1.0).contains(&warmup) {
            return Err(Error::argument(
                name,
                "warmup",
                "a share of the run, from 0 up to but not including 1",
                warmup,
            ));
        }
        Ok(Self::from_length(move |length| {
            // The warm-up starts at 0, so a run of one step would otherwise learn nothing.
            let warmup_steps = ((warmup * length as f64).ceil() as u64).min(length.saturating_sub(1));
            shape(rate, warmup_steps, length)
        }))
    }

    /// Rises from `min_lr` to `max_lr` over `period` steps, falls back over as many, and repeats.
    pub fn cyclic_triangular(min_lr: f64, max_lr: f64, period: u64) -> Result<Self> {
        if period == 0 {
            return Err(Error::argument("cyclic_triangular", "period", "at least 1", period));
        }
        Ok(Self::from_fn(move |step| {
            let phase = (step as f64 + 1.0) / period as f64 % 2.0;
            min_lr + (max_lr - min_lr) * (1.0 - (phase - 1.0).abs())
        }))
    }

    /// This schedule without its first `steps` values.
    #[must_use]
    pub fn skip(self, steps: u64) -> Self {
        match self.0 {
            Kind::Constant(_) => self,
            Kind::OfStep(_) => Self::from_fn(move |step| self.at(step.saturating_add(steps))),
            Kind::OfLength(_) => {
                Self::from_length(move |length| self.with_length(length.saturating_add(steps)).skip(steps))
            }
        }
    }

    /// This schedule in a run of so many `steps`. One that doesn't [need that](Self::needs_length) stays as it is.
    #[must_use]
    pub fn with_length(&self, steps: u64) -> Self {
        match &self.0 {
            Kind::OfLength(for_length) => for_length(steps).with_length(steps),
            _ => self.clone(),
        }
    }

    /// Whether it has no values until it is given [the run's length](Self::from_length).
    pub fn needs_length(&self) -> bool {
        matches!(self.0, Kind::OfLength(_))
    }

    /// The value at `step`. It is NaN if the schedule [needs a length](Self::needs_length).
    pub fn at(&self, step: u64) -> f64 {
        match &self.0 {
            Kind::Constant(value) => *value,
            Kind::OfStep(value_at) => value_at(step),
            Kind::OfLength(_) => f64::NAN,
        }
    }

    pub(crate) fn is_constant(&self) -> bool {
        matches!(self.0, Kind::Constant(_))
    }

    /// The values from step 0 on, without end.
    pub fn iter(&self) -> impl Iterator<Item = f64> {
        (0..).map(|step| self.at(step))
    }

    /// A function cannot be compared, so this is its value at a few steps. They are rounded, since `powf` differs
    /// between systems in its last bits.
    pub(crate) fn describe(&self) -> String {
        let at = |step| (self.at(step) as f32).to_string();
        let values = [0, 1, 10, 100, 1000, 10_000, 100_000, 1_000_000].map(at);
        if values.iter().all(|value| *value == values[0]) {
            return at(0);
        }
        format!("[{}] at steps 0, 1, 10, 100…", values.join(", "))
    }

    /// A hash of the rounded values at each of the first 10,000 steps, and then at every 0.1% up to a million.
    pub(crate) fn fingerprint(&self) -> u64 {
        let later = std::iter::successors(Some(10_000), |step| Some(step + step / 1000));
        let steps = (0..10_000).chain(later.take_while(|&step| step < 1_000_000));
        hash64a(&Vec::from_iter(steps.flat_map(|step| (self.at(step) as f32).to_le_bytes())), 0)
    }
}

impl From<f64> for Schedule {
    fn from(rate: f64) -> Self {
        Self::constant(rate)
    }
}

/// For a count that is written as a literal.
impl From<i32> for Schedule {
    fn from(count: i32) -> Self {
        Self::constant(count.into())
    }
}

/// For counts, such as batch sizes.
impl From<usize> for Schedule {
    fn from(count: usize) -> Self {
        Self::constant(count as f64)
    }
}

impl From<&Self> for Schedule {
    fn from(schedule: &Self) -> Self {
        schedule.clone()
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.needs_length() {
            return f.write_str("Schedule(over the run)");
        }
        write!(f, "Schedule({}, {}, {}, …)", self.at(0), self.at(1), self.at(2))
    }
}
