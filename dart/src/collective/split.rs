//! Making teams, and destroying them. No MPI object is involved, so any number can be made at once.

use super::call::Call;
use super::split_rule::SplitSurvey;
use crate::base::error::{Result, error};
use crate::base::id::StreamKey;
use crate::base::members::Members;
use crate::collective::entry::EnterExt;
use crate::collective::stream::context::Context;
use crate::collective::stream::header::{Arg, fingerprint};
use crate::collective::stream::team::Team;
use crate::sync::Relaxed;
use crate::sys::numa;

impl Context {
    /// Collective: a new team of the units that pass the same `color`, ordered by `key` and then by
    /// their present order.
    ///
    /// ```
    /// let sums = dart::run_in_process(4, |ctx| {
    ///     let unit = ctx.team().unit();
    ///     ctx.split(unit % 2, 0)?
    ///         .context("pair")?
    ///         .all_reduce(unit, |a, b| a + b)
    /// });
    /// assert_eq!(sums.unwrap(), [2, 4, 2, 4]);
    /// ```
    #[track_caller]
    pub fn split(&self, color: usize, key: usize) -> Result<Team> {
        let _entered = self.enter("split");
        self.split_as(
            Call::new("split", &[]),
            Ok((color, key)),
            &color.to_string(),
        )
    }

    /// Collective: a new team of the units on this unit's node.
    #[track_caller]
    pub fn split_by_node(&self) -> Result<Team> {
        let _entered = self.enter("split_by_node");
        let node = self.team().node_of(self.team().unit()).unwrap_or_default();
        let token = self.agree_on_tokens(Call::new("split_by_node", &[]), Ok(()))?;
        Ok(self.team_of(&self.team().node_units(), token, &format!("node {node}")))
    }

    /// Collective: a new team of the units in this unit's NUMA domain.
    ///
    /// A unit is in a domain if all the cores that it may use are, so bind the units. Those of a node
    /// that are in no single domain form one more team.
    #[track_caller]
    pub fn split_by_numa_domain(&self) -> Result<Team> {
        let _entered = self.enter("split_by_numa_domain");
        let node = self.team().node_of(self.team().unit()).unwrap_or_default();
        let domain = numa::own_domain();
        let color = node * numa::MOST_DOMAINS + domain.map_or(0, |domain| domain + 1);
        let label = match domain {
            Some(domain) => format!("node {node}, domain {domain}"),
            None => format!("node {node}"),
        };
        self.split_as(
            Call::new("split_by_numa_domain", &[]),
            Ok((color, 0)),
            &label,
        )
    }

    /// Collective: a new team of the listed units, in that order; `None` on the others.
    #[track_caller]
    pub fn split_by_list(&self, units: &[usize]) -> Result<Option<Team>> {
        let _entered = self.enter("split_by_list");
        let team = self.team();
        let mut seen = std::collections::BTreeSet::new();
        let valid = units.iter().try_for_each(|&unit| {
            team.check_unit("an entry of the list", unit)?;
            seen.insert(unit).then_some(()).ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "unit {unit} is listed twice. List it once."
                )
            })
        });
        let shown = format!("{units:?}");
        let args = [Arg::shown("list", fingerprint(&units), &shown)];
        let token = self.agree_on_tokens(Call::new("split_by_list", &args), valid)?;
        Ok(units
            .contains(&team.unit())
            .then(|| self.team_of(units, token, "list")))
    }

    /// Collective: lays the units out row by row, and returns the teams of this unit's row and of
    /// its column.
    #[track_caller]
    pub fn split_grid(&self, rows: usize, columns: usize) -> Result<(Team, Team)> {
        let _entered = self.enter("split_grid");
        let unit = self.team().unit();
        let units = self.team().size();
        let place = match rows.checked_mul(columns) == Some(units) {
            true => Ok((unit / columns, unit % columns)),
            false => Err(error!(
                InvalidArgument,
                "{units} units do not fill a grid of {rows} x {columns}. The product must match."
            )),
        };
        let args = [
            Arg::number("number of rows", rows as u64),
            Arg::number("number of columns", columns as u64),
        ];
        let (call, (row, column)) = (
            Call::new("split_grid", &args),
            place.clone().unwrap_or_default(),
        );
        Ok((
            self.split_as(call, place, &format!("row {row}"))?,
            self.split_as(call, Ok((column, row)), &format!("column {column}"))?,
        ))
    }

    /// `choice` is (colour, key). Only an irregular split gathers all units' choices.
    fn split_as(
        &self,
        call: Call<'_>,
        choice: Result<(usize, usize)>,
        label: &str,
    ) -> Result<Team> {
        let me = self.team().unit();
        let size = self.team().size();
        let token = self.team().engine().fresh_tokens(size);
        let own = choice
            .clone()
            .map(|choice| SplitSurvey::of(me, choice, token));
        let survey = call.reduce(self, own, SplitSurvey::join)?;
        let units: Vec<usize> = match survey.team_of(me, size) {
            Some(units) => units.collect(),
            None => {
                let all = self.gather_values(call, choice.map(<[usize; 2]>::from))?;
                let mut units =
                    Vec::from_iter((0..size).filter(|&unit| all[unit][0] == all[me][0]));
                units.sort_by_key(|&unit| all[unit][1]);
                units
            }
        };
        Ok(self.team_of(&units, survey.first_token, label))
    }

    /// Collective: the first of as many fresh tokens as there are units.
    fn agree_on_tokens(&self, call: Call<'_>, valid: Result<()>) -> Result<u64> {
        let token = self.team().engine().fresh_tokens(self.team().size());
        call.reduce(self, valid.map(|()| token), |first, _| first)
    }

    /// Local: the team of `units`, which include this one.
    fn team_of(&self, units: &[usize], first_token: u64, label: &str) -> Team {
        let team = self.team();
        let engine = team.engine();
        let me = units
            .iter()
            .position(|&unit| unit == team.unit())
            .expect("it is a member");
        let world = units
            .iter()
            .map(|&unit| team.members().world_unit(unit))
            .collect();
        let name = format!("{}/{label}", team.name());
        let id = first_token + units[0] as u64;
        let members = Members::new(id, name, me, world, &engine.site().nodes);
        Team::new(engine.clone(), members).in_scope(team.scope)
    }

    /// Collective: checks that this is the team's last context and that it has no allocation left,
    /// on any unit, and then refuses new ones. If something is alive, the error names it and the
    /// team stays as it was.
    ///
    /// Merely dropping a team is fine too; this call is for finding leaks.
    #[track_caller]
    pub fn destroy_team(self) -> Result<()> {
        let team = self.team();
        let is_other = |key: &StreamKey| key.team == team.members().id && *key != self.stream.key;
        let alive = team.engine().held_names(is_other);
        let local = if alive.is_empty() {
            Ok(())
        } else {
            Err(error!(
                StillAlive,
                "still alive: {}. Drop them first.",
                alive.join(", ")
            ))
        };
        Call::new("destroy_team", &[]).check(&self, local)?;
        team.state.destroyed.store(true, Relaxed);
        Ok(())
    }
}
