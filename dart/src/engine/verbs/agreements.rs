//! The engine's part in `shrink`. It goes on after the program has decided, or has left `run`.

use std::collections::BTreeMap;

use crate::base::error::Error;
use crate::base::members::Members;
use crate::base::unit_list::UnitList;
use crate::engine::Engine;
use crate::engine::failure::agreement::Agreement;
use crate::engine::news::topic_of;
use crate::transport::wire::agreement::{AgreementKey, AgreementNote, Decision};
use crate::transport::wire::message::Message;

/// Each with the units of its team. They are never removed.
pub(in crate::engine) type Agreements = BTreeMap<AgreementKey, (UnitList, Agreement)>;

impl Engine {
    /// The program has come to `shrink`. All waits are woken when the decision is known.
    pub fn attend_agreement(&self, key: AgreementKey, team: &Members, cause: Error) {
        self.sound_alarm(key, cause);
        self.change_agreement(key, &team.world, |agreement, _| agreement.attend());
    }

    pub fn decision_of(&self, key: AgreementKey) -> Option<Decision> {
        self.agreements.lock().get(&key)?.1.decision().cloned()
    }

    /// A survivor may be waiting for this unit on a team that lost nobody. The alarm fails that
    /// wait, so that the survivor calls `shrink` too.
    fn sound_alarm(&self, agreement: AgreementKey, cause: Error) {
        let alarm = Message::Alarm { agreement, cause };
        for team in self.segments.teams() {
            let topic = topic_of(&("alarm", agreement, team.id));
            self.announce(&team.world, topic, &alarm);
        }
        // They stand in for the teams that this unit has dropped.
        for &unit in self.acquaintances.lock().iter() {
            self.send(unit, &alarm, &[]);
        }
    }

    pub(in crate::engine) fn hear_alarm(&self, from: usize, key: AgreementKey, cause: Error) {
        let agreements = self.agreements.lock();
        let is_over = agreements
            .get(&key)
            .is_some_and(|(_, agreement)| agreement.decision().is_some());
        if !is_over && self.segments.directory(key.team).is_some() {
            self.failures
                .report(|known| known.alarm(from, key, cause, self.clock.now()));
        }
        drop(agreements);
        self.wakers.wake_all();
    }

    pub(in crate::engine) fn hear_of_agreement(
        &self,
        from: usize,
        key: AgreementKey,
        team: &UnitList,
        note: AgreementNote,
    ) {
        self.change_agreement(key, team, |agreement, team| {
            if let Some(from) = team.place_of(from) {
                agreement.hear(from, note);
            }
        });
    }

    /// For when a unit has died, or this one has left.
    pub(in crate::engine) fn review_agreements(&self) {
        let all = Vec::from_iter(
            self.agreements
                .lock()
                .iter()
                .map(|(key, (team, _))| (*key, team.clone())),
        );
        for (key, team) in all {
            self.change_agreement(key, &team, |_, _| ());
        }
    }

    fn change_agreement(
        &self,
        key: AgreementKey,
        team: &UnitList,
        change: impl FnOnce(&mut Agreement, &UnitList),
    ) {
        let Some(me) = team.place_of(self.site.me) else {
            return;
        };
        let mut agreements = self.agreements.lock();
        let (_, agreement) = agreements
            .entry(key)
            .or_insert_with(|| (team.clone(), Agreement::new(me, team.len())));
        let known = self.failures.known();
        for unit in known
            .dead_units()
            .into_iter()
            .filter_map(|unit| team.place_of(unit))
        {
            agreement.note_death(unit);
        }
        if let Some(failure) = known.departure() {
            agreement.stay_away(failure);
        }
        drop(known);

        change(agreement, team);
        for (to, note) in agreement.advance(|| self.fresh_token()) {
            let message = Message::Agreement {
                key,
                team: team.clone(),
                note,
            };
            self.send(team.get(to), &message, &[]);
        }
        let is_decided = agreement.decision().is_some();
        if is_decided {
            self.failures.report(|known| known.forget_alarms(key));
        }
        drop(agreements);
        if is_decided {
            self.wakers.wake_all();
        }
    }
}
