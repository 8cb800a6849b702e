//! One machine's steps in one lane: which is next, and how soon one may be tried again.

use jiff::Timestamp;
use tokio::task::JoinHandle;

use super::{
    lanes::{LaneId, Lanes, Ticket},
    message::Job,
    step::{Failure, Outcome, Rank},
};
use crate::fleet::{Backoff, RequestError};

const CONFLICT: Backoff = Backoff::millis(5, 1_000);
/// A refusal by the fence costs no request, so it can be asked often.
const FENCED: Backoff = Backoff::millis(200, 200);
const PASSING: Backoff = Backoff::millis(100, 4_000);
const REFUSED: Backoff = Backoff::millis(1_000, 30_000);
const EMERGENCY: Backoff = Backoff::millis(50, 1_000);
const TEARDOWN: Backoff = Backoff::millis(200, 5_000);
const WAITING: Backoff = Backoff::millis(1_000, 30_000);
/// For a step that succeeds and is at once called for again, as when a webhook undoes it.
const FUTILE: Backoff = Backoff::millis(50, 30_000);
/// How often in a row that may happen for good reason.
const FREE_REPEATS: u32 = 4;

/// A sort of step. At another rank it starts afresh, so an emergency inherits no back-off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sort {
    pub name: &'static str,
    pub rank: Rank,
}

impl Sort {
    pub const REPORT: Self = Self { name: "Report", rank: Rank::Report };

    pub fn of<S>((rank, step): &(Rank, S)) -> Self
    where
        for<'a> &'a S: Into<&'static str>,
    {
        Self { name: step.into(), rank: *rank }
    }
}

pub struct Running {
    pub id: u64,
    pub sort: Sort,
    pub task: JoinHandle<()>,
}

/// The recent history of one sort of step, kept for as long as it is still called for.
struct Pace {
    sort: Sort,
    streak: u32,
    not_before: Timestamp,
    /// Whether the steps after it must wait too.
    holds_up: bool,
    failure: Option<String>,
}

#[derive(Default)]
pub struct Track {
    pub running: Option<Running>,
    queued: Option<(LaneId, Ticket)>,
    number: Option<u64>,
    paces: Vec<Pace>,
}

pub enum Choice<S> {
    Run(Rank, S),
    /// The next step is about to be tried again, so the facts are about to change.
    Soon,
    Nothing,
}

impl<S> Choice<S> {
    pub fn into_step(self) -> Option<(Rank, S)> {
        if let Self::Run(rank, step) = self { Some((rank, step)) } else { None }
    }
}

impl Track {
    /// The first of `steps` that may run now.
    pub fn choose<S>(&self, steps: Vec<(Rank, S)>, now: Timestamp) -> Choice<S>
    where
        for<'a> &'a S: Into<&'static str>,
    {
        for step in steps {
            match self.paces.iter().find(|pace| pace.sort == Sort::of(&step) && pace.not_before > now) {
                None => return Choice::Run(step.0, step.1),
                Some(pace) if pace.holds_up && pace.failure.is_none() => return Choice::Soon,
                Some(pace) if pace.holds_up => break,
                Some(_) => {}
            }
        }
        Choice::Nothing
    }

    /// Forgets the history of the steps that are no longer called for.
    pub fn keep(&mut self, called_for: impl Fn(Sort) -> bool) {
        self.paces.retain(|pace| called_for(pace.sort));
        if self.paces.is_empty() {
            self.paces = Vec::new();
        }
    }

    pub fn retry_times(&self) -> impl Iterator<Item = Timestamp> {
        self.paces.iter().map(|pace| pace.not_before)
    }

    /// The failure of a step that keeps failing.
    pub fn failure(&self) -> Option<&str> {
        self.paces.iter().filter(|pace| pace.sort != Sort::REPORT).find_map(|pace| pace.failure.as_deref())
    }

    /// Records how a step ended. Returns the failure if it is a new one that a person should hear of.
    pub fn finish(&mut self, sort: Sort, result: &Result<Outcome, Failure>, now: Timestamp) -> Option<&str> {
        let before = self.paces.extract_if(.., |pace| pace.sort == sort).last();
        let streak = before.as_ref().map_or(0, |pace| pace.streak).saturating_add(1);
        let (delay, holds_up, lasting) = match result.as_ref().map_err(Failure::request) {
            Ok(Outcome::Waiting) if sort.rank == Rank::Removal => (TEARDOWN.after(streak), false, false),
            Ok(Outcome::Waiting) => (WAITING.jittered(streak), false, false),
            Ok(_) if streak <= FREE_REPEATS => (Default::default(), false, false),
            Ok(_) => (FUTILE.after(streak - FREE_REPEATS), false, false),
            Err(Some(RequestError::Fenced)) => (FENCED.after(streak), true, false),
            Err(Some(RequestError::Conflict | RequestError::Exists)) => (CONFLICT.after(streak), true, streak > 10),
            Err(error) => {
                let passing = error.is_some_and(RequestError::is_passing);
                let backoff = if passing { PASSING } else { REFUSED };
                let backoff = if sort.rank == Rank::Emergency { EMERGENCY } else { backoff };
                // What has failed for long is got round, like a refusal: no record is worth a machine that stays in.
                (backoff.jittered(streak), passing && streak < 5, !passing || streak > 2)
            }
        };
        let failure = result.as_ref().err().filter(|_| lasting).map(ToString::to_string);
        let news = failure != before.and_then(|pace| pace.failure);
        let fenced = matches!(result.as_ref().map_err(Failure::request), Err(Some(RequestError::Fenced)));
        let not_before = now.checked_add(delay).unwrap_or(now);
        self.paces.push(Pace { sort, streak: streak - u32::from(fenced), not_before, holds_up, failure });
        self.paces.last().and_then(|pace| pace.failure.as_deref()).filter(|_| news)
    }

    /// Takes, changes or gives up this track's place in a queue.
    pub fn queue(&mut self, lanes: &mut Lanes, job: &Job, place: Option<(&LaneId, Rank)>) {
        if let Some((lane, ticket)) = self.queued.take() {
            lanes.withdraw(&lane, ticket);
        }
        match place {
            Some((lane, rank)) => {
                let ticket = Ticket { rank, number: *self.number.get_or_insert_with(|| lanes.number()) };
                lanes.enqueue(lane, ticket, job);
                self.queued = Some((lane.clone(), ticket));
            }
            None if self.running.is_none() => self.number = None,
            None => {}
        }
    }
}
