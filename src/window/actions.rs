//! Carries out a site's actions: closes rounds, restores what is owed, and then begins and starts new rounds.
//!
//! A journal is saved before anything that it lists is changed, and again before another journal is acted on, so a
//! crash at any point costs no more than a repeated apply.

use std::{cmp::Reverse, collections::HashMap, convert::Infallible, time::Duration};

use futures::{StreamExt, stream};
use http::StatusCode;
use tokio::time::{Instant, sleep_until};

use super::{
    actor::{AT_ONCE, Actor},
    capture::{capture, scope, too_many},
    journal::{Batch, Entry, LARGEST, Round, State},
    object::{Basis, View},
    report::{Findings, Pending},
    shelf::Shelf,
    site::Site,
    trouble::{Reason, Trouble},
};
use crate::fleet::{Backoff, RequestError};

const RETRY: Backoff = Backoff::millis(250, 30_000);
/// How long a batch may go on starting writes before the other windows have their turn.
const TURN: Duration = Duration::from_secs(5);

/// A window whose last try failed. It waits without holding up the others.
struct Setback {
    basis: Option<Basis>,
    trouble: Trouble,
    failures: u32,
    retry: Instant,
}

struct Runner<'a> {
    site: &'a Site,
    shelf: Shelf<'a>,
    setbacks: HashMap<String, Setback>,
    /// The first failure of each window in this pass.
    troubles: HashMap<String, Trouble>,
    /// For each window with a restore that has to wait, the window that it waits for.
    waiting: HashMap<String, String>,
    /// The windows whose turn in this pass ended before each of their writes had been tried.
    unfinished: Vec<String>,
}

/// Without a client it only reports what the journals hold.
pub async fn act(site: &Site, client: Option<&kube::Client>) -> Infallible {
    let mut pokes = site.pokes.subscribe();
    let (setbacks, troubles, waiting, unfinished) = Default::default();
    let mut runner = Runner { site, shelf: Shelf::new(site), setbacks, troubles, waiting, unfinished };
    let mut failures = 0;
    loop {
        pokes.mark_unchanged();
        let (views, began) = (site.views(), Instant::now());
        let basis = |window: &str| views.iter().find(|view| view.name() == window).map(View::basis);
        runner.setbacks.retain(|window, setback| setback.basis == basis(window));
        let resting: Vec<_> = runner.setbacks.iter().filter(|(_, s)| s.retry > began).map(|(w, _)| w.clone()).collect();
        let result = runner.pass(client, &views, &resting).await;

        let before = std::mem::take(&mut runner.setbacks);
        for (window, trouble) in runner.troubles.drain() {
            let last = before.get(&window);
            if last.is_none_or(|last| last.trouble != trouble) {
                tracing::warn!(window, cluster = site.name, reason = %trouble.reason, cause = trouble.message, "an action failed");
            }
            let failures = last.map_or(0, |last| last.failures) + 1;
            let retry = Instant::now() + RETRY.jittered(failures);
            runner.setbacks.insert(window.clone(), Setback { basis: basis(&window), trouble, failures, retry });
        }
        runner.setbacks.extend(before.into_iter().filter(|(window, _)| resting.contains(window)));
        failures = if result.is_err() { failures + 1 } else { 0 };
        // A lost race is settled by reading again.
        if result.as_ref().err().is_none_or(|error| !error.is_passing() || failures > 3) {
            let findings = runner.findings(&views, result.as_ref().err());
            site.found(|all| all.actions = Some(findings));
        }
        let again = match result {
            Ok(()) => (!runner.unfinished.is_empty()).then(Instant::now),
            Err(_) => Some(Instant::now() + RETRY.jittered(failures)),
        };
        let retry = runner.setbacks.values().map(|setback| setback.retry).chain(again).min();
        tokio::select! {
            _ = pokes.changed() => {}
            () = sleep_until(retry.unwrap_or(began)), if retry.is_some() => {}
        }
    }
}

impl Runner<'_> {
    /// Fails only if the journals cannot be read or saved.
    async fn pass(
        &mut self,
        client: Option<&kube::Client>,
        views: &[View],
        resting: &[String],
    ) -> Result<(), RequestError> {
        self.unfinished.clear();
        self.shelf.refresh().await?;
        let Some(client) = client else { return Ok(()) };
        self.shelf.drop_reminder().await?;
        let view = |window: &str| views.iter().find(|view| view.name() == window);
        for window in self.shelf.journals.keys().cloned().collect::<Vec<_>>() {
            let open = view(&window).filter(|view| view.phase.open).and_then(|view| Some((view.spec()?, view.now)));
            let is_over = |round: &Round| !open.is_some_and(|(spec, now)| round.goes_on(spec, now));
            if let Some(journal) =
                self.shelf.journals.get_mut(&window).filter(|j| j.round.as_ref().is_some_and(is_over))
            {
                journal.close();
                self.shelf.save(&window, None).await?;
            }
        }

        self.waiting.retain(|window, _| resting.contains(window));
        let mut owed = self.batches(State::Owed, resting);
        owed.sort_by_key(|(order, _)| Reverse(*order));
        for (order, window) in owed {
            self.carry_out(client, &window, order, State::Owed, view(&window)).await?;
        }
        for view in views.iter().filter(|view| !resting.iter().any(|window| window == view.name())) {
            let allowed = self.site.is_listed_by(&view.window) && view.window.is_guarded();
            if allowed && self.is_to_begin(view) && !self.is_unfinished(view) {
                self.begin(client, view).await?;
            }
            for (order, window) in self.batches(State::Todo, resting).into_iter().filter(|(_, w)| w == view.name()) {
                if !self.is_unfinished(view) {
                    self.carry_out(client, &window, order, State::Todo, Some(view)).await?;
                }
            }
        }
        Ok(())
    }

    fn is_unfinished(&self, view: &View) -> bool {
        self.unfinished.iter().any(|window| window == view.name())
    }

    fn is_to_begin(&self, view: &View) -> bool {
        let free = match self.shelf.journals.get(view.name()) {
            Some(journal) => journal.round.is_none(),
            None => !self.shelf.secrets.contains_key(view.name()),
        };
        free && view.phase.open && view.spec().is_some_and(|spec| !spec.actions.is_empty())
    }

    /// The order and window of each batch that has an entry in `state`.
    fn batches(&self, state: State, resting: &[String]) -> Vec<(u64, String)> {
        let journals = self.shelf.journals.iter().filter(|(window, _)| !resting.contains(window));
        let batches = journals.flat_map(|(window, journal)| journal.batches.iter().map(move |batch| (batch, window)));
        batches.filter(|(batch, _)| batch.has(state)).map(|(batch, window)| (batch.order, window.clone())).collect()
    }

    async fn begin(&mut self, client: &kube::Client, view: &View) -> Result<(), RequestError> {
        let Some((spec, account)) = view.spec().and_then(|spec| Some((spec, spec.account.as_ref()?))) else {
            return Ok(());
        };
        let window = view.name().to_owned();
        let scope = scope(self.site, client, spec).await;
        let Some(scope) = self.unless_troubled(&window, scope) else { return Ok(()) };
        // One cluster may be reached under two names. What the other has parked, only the other can put back, and it
        // may park or restore while the capture is under way.
        let mut elsewhere = self.shelf.held_elsewhere(&scope.server).await?;
        let batches = capture(self.site, client, view, spec, account, &scope).await;
        let Some(mut batches) = self.unless_troubled(&window, batches) else { return Ok(()) };
        elsewhere.extend(self.shelf.held_elsewhere(&scope.server).await?);
        for batch in batches.iter_mut().filter(|batch| batch.end.is_some()) {
            batch.entries.retain(|entry| !elsewhere.contains(&entry.uid));
        }
        let mut journal = self.shelf.journals.get(&window).cloned().unwrap_or_default();
        journal.begin(Round { captured: view.now, digest: spec.digest.clone() }, batches, &self.shelf.stack());
        if serde_json::to_vec(&journal)?.len() > LARGEST {
            self.troubles.insert(window, too_many());
            return Ok(());
        }
        // The new round has taken over whatever could not be restored of its objects.
        if !journal.batches.iter().any(|batch| batch.has(State::Owed)) {
            self.troubles.remove(&window);
            self.waiting.remove(&window);
        }
        self.shelf.journals.insert(window.clone(), journal);
        self.shelf.save(&window, Some(&scope.server)).await
    }

    fn unless_troubled<T>(&mut self, window: &str, result: Result<T, Trouble>) -> Option<T> {
        result.map_err(|trouble| self.troubles.insert(window.to_owned(), trouble)).ok()
    }

    /// Applies `onStart` to a batch's entries that are to do, or `onEnd` to those that are owed.
    async fn carry_out(
        &mut self,
        client: &kube::Client,
        window: &str,
        order: u64,
        state: State,
        view: Option<&View>,
    ) -> Result<(), RequestError> {
        let (stack, restoring) = (self.shelf.stack(), state == State::Owed);
        let Some(journal) = self.shelf.journals.get_mut(window) else { return Ok(()) };
        let Some(batch) = journal.batches.iter_mut().find(|batch| batch.order == order) else { return Ok(()) };
        let covered = if restoring { stack.covered(batch) } else { HashMap::new() };
        self.waiting.extend(covered.values().min().map(|other| (window.to_owned(), other.clone())));

        let actor = Actor::new(client, window, &batch.account);
        let due = batch.due(state, &covered);
        let close = view.and_then(|view| view.phase.end).filter(|_| !restoring);
        let left =
            close.map_or(TURN, |close| close.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default());
        let writes: Vec<_> = due.iter().map(|&i| write(&actor, batch, i, &batch.entries[i])).collect();
        let mut results: HashMap<_, _> =
            start_until(Instant::now() + left.min(TURN), writes).await.into_iter().collect();
        // What is left over and has failed before waits for its retry.
        if due
            .get(results.len())
            .is_some_and(|&i| batch.entries[i].failures == 0 || results.values().all(Result::is_ok))
        {
            self.unfinished.push(window.to_owned());
        }

        let mut conflicted = false;
        let (tried, mut failures, mut indexes) = (results.len(), Vec::new(), 0..);
        batch.entries.retain_mut(|entry| match indexes.next().and_then(|i| results.remove(&i)) {
            None => true,
            Some(Ok(exists)) => {
                (entry.state, entry.untouched) = (State::Held, None);
                exists && !restoring && entry.end.is_some()
            }
            Some(Err(error)) => {
                // With no clear refusal, the write may have been made.
                entry.untouched.take_if(|_| !error.code().is_some_and(|code| code.is_client_error()));
                entry.failures = entry.failures.saturating_add(1);
                if entry.state == State::Owed && error.code() == Some(StatusCode::CONFLICT) {
                    (entry.state, conflicted) = (State::Lost, true);
                }
                failures.push((format!("{}/{}", entry.namespace, entry.name), error));
                true
            }
        });
        let mut changed = failures.len() < tried;
        if changed {
            let (step, objects) = (if restoring { "onEnd" } else { "onStart" }, tried - failures.len());
            tracing::info!(window, cluster = self.site.name, action = batch.action, step, objects, "applied");
        }
        if let Some((object, error)) = failures.first() {
            let why = match error.code() {
                Some(StatusCode::CONFLICT) => {
                    format!("{}; another field manager has the field, and force is not set", self.site.explain(error))
                }
                _ => self.site.explain_as(&batch.account, error),
            };
            let reason = if restoring { Reason::RestoreFailed } else { Reason::StartFailed };
            let (action, kind, failed) = (&batch.action, &batch.kind, failures.len());
            let message = format!("action {action} failed for {failed} of {tried}, first {kind} {object}: {why}");
            self.troubles.entry(window.to_owned()).or_insert(reason.with(message));
            changed |= view.is_some_and(|view| take_remedies(batch, view, error));
        }
        journal.tidy();
        if changed || conflicted { self.shelf.save(window, None).await } else { Ok(()) }
    }

    fn findings(&self, views: &[View], error: Option<&RequestError>) -> Findings<Option<Pending>> {
        let (journals, secrets) = (&self.shelf.journals, &self.shelf.secrets);
        let mut findings = Findings::of(views, error.is_none() && secrets.is_empty(), |view| {
            let (journal, secret) = (journals.get(view.name()), secrets.get(view.name()));
            let pending = (secret.is_some() || error.is_some()).then(|| Pending {
                objects: journal.map_or(0, |journal| journal.entries().count()),
                waits_for: self.waiting.get(view.name()).cloned(),
            });
            let trouble = match (error, secret.filter(|_| journal.is_none())) {
                (Some(error), _) => Some(Reason::JournalFailed.with(error.explained())),
                (_, Some(secret)) => {
                    Some(Reason::JournalFailed.with(format!("this release cannot read the Secret {}", secret.key)))
                }
                _ => self.setbacks.get(view.name()).map(|setback| setback.trouble.clone()),
            };
            (pending, trouble)
        });
        // A round that is yet to be allowed to begin is no result, nor is one that is half done.
        let linked = self.site.link().client().is_some();
        for view in views.iter().filter(|view| self.is_unfinished(view) || (linked && self.is_to_begin(view))) {
            findings.windows.retain(|window, finding| window != view.name() || finding.trouble.is_some());
        }
        findings
    }
}

/// Starts writes in order until the deadline, and lets those that are under way finish.
async fn start_until<F: Future>(deadline: Instant, writes: Vec<F>) -> Vec<F::Output> {
    let mut writes = writes.into_iter();
    let timely = std::iter::from_fn(move || writes.next().filter(|_| Instant::now() < deadline));
    stream::iter(timely).buffer_unordered(AT_ONCE).collect().await
}

async fn write(actor: &Actor<'_>, batch: &Batch, index: usize, entry: &Entry) -> (usize, Result<bool, RequestError>) {
    let (write, patch) = if entry.state.is_owed() { (&batch.end, entry.end) } else { (&batch.start, entry.start) };
    match write.as_ref().zip(batch.patch(patch)) {
        Some((write, patch)) => (index, actor.apply(batch, entry, write, patch).await),
        None => (index, Ok(true)),
    }
}

/// Lets an edit free a batch that is stuck: a new service account after a refusal, or `force` after a conflict.
fn take_remedies(batch: &mut Batch, view: &View, error: &RequestError) -> bool {
    let Ok(spec) = &view.window.spec else { return false };
    let Some(action) = spec.actions.iter().find(|action| action.name == batch.action) else { return false };
    let before = (batch.account.clone(), batch.start.clone(), batch.end.clone());
    match (error.code(), &spec.account) {
        (Some(StatusCode::FORBIDDEN), Some(account)) => batch.account = account.clone(),
        (Some(StatusCode::CONFLICT), _) => {
            for (write, step) in [(&mut batch.start, &action.start), (&mut batch.end, &action.end)] {
                write.iter_mut().for_each(|write| write.force |= step.as_ref().is_some_and(|step| step.force));
            }
        }
        _ => {}
    }
    (&before.0, &before.1, &before.2) != (&batch.account, &batch.start, &batch.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn writes_that_hang_take_one_turn_and_quick_ones_all_finish() {
        let turn = Duration::from_millis(500);
        for (each, done) in [(turn * 2, AT_ONCE), (Duration::ZERO, 40)] {
            let writes = (0..40).map(|_| async move { tokio::time::sleep(each).await }).collect();
            assert_eq!(start_until(Instant::now() + turn, writes).await.len(), done);
        }
    }
}
