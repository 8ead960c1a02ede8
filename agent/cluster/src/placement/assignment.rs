//! Gives each shard a number of slots on nodes. In order of weight: a shard's copies are spread over the zones, the
//! nodes' loads are even, the cost is least, and the same two nodes share few shards.
//!
//! It is a minimum-cost flow. Each shard first takes its cheapest nodes. Then slots shift from fuller nodes to emptier
//! ones, always along the cheapest chain of moves, so the whole stays the cheapest there is for its loads.

use std::collections::VecDeque;

/// The highest cost of a slot.
pub const MAX_COST: u8 = 8;

/// The weights that make one number of a chain's worth. Each outweighs any sum of those below it.
const LOAD_WEIGHT: i64 = 1 << 44;
const COST_WEIGHT: i64 = 1 << 20;
const HANDICAP_WEIGHT: i64 = 1 << 16;

/// Sharing with a partner counts for more than sharing with any other copies.
const PARTNER_WEIGHT: i32 = 1 << 14;

/// Nodes and zones are numbered from zero, and there are no more zones than nodes.
pub struct Problem<'a> {
    pub zone_of: &'a [usize],
    /// The nodes that may take slots.
    pub candidates: Vec<usize>,
    /// Where the loads cannot be equal, the extra slots go to nodes without one, if that costs nothing.
    pub has_handicap: Vec<bool>,
    pub slots_per_shard: usize,
    pub demands: Vec<Demand>,
}

/// What one shard asks for.
pub struct Demand {
    /// The cost of a slot on each node.
    pub costs: Vec<u8>,
    /// Nodes that have the shard whatever is chosen here.
    pub fixed: Vec<usize>,
    /// Nodes that the chosen ones should share few other shards with.
    pub partners: Vec<usize>,
}

/// The nodes chosen for each shard.
pub fn solve(problem: &Problem) -> Vec<Vec<usize>> {
    let mut assignment = Assignment::new(problem);
    (0..problem.demands.len()).for_each(|shard| assignment.take_cheapest(shard));
    while assignment.best_chain().is_some_and(|chain| chain.into_iter().all(|link| assignment.shift(link))) {}
    assignment.chosen
}

/// The slots that could move from one node to another, counted by what the move adds to the cost.
#[derive(Clone, Copy, Default)]
struct Offers {
    counts: [i16; 2 * MAX_COST as usize + 1],
    /// A bit for each count that is not zero.
    present: u32,
}

impl Offers {
    fn count(&mut self, added_cost: i64, change: i16) {
        let class = (added_cost + i64::from(MAX_COST)) as usize;
        self.counts[class] += change;
        self.present = self.present & !(1 << class) | u32::from(self.counts[class] > 0) << class;
    }

    fn cheapest(&self) -> Option<i64> {
        (self.present != 0).then(|| i64::from(self.present.trailing_zeros()) - i64::from(MAX_COST))
    }
}

/// A move of one slot.
#[derive(Clone, Copy)]
struct Link {
    from: usize,
    to: usize,
    added_cost: i64,
}

struct Assignment<'a> {
    problem: &'a Problem<'a>,
    chosen: Vec<Vec<usize>>,
    /// The shards that have a slot on each node.
    slots: Vec<Vec<usize>>,
    /// By node and then partner, the shards that the two have in common.
    shared: Vec<Vec<i32>>,
    /// The shards of which both nodes have a copy.
    together: Vec<Vec<i32>>,
    /// By the node that gives and then the node that takes.
    offers: Vec<Vec<Offers>>,
}

impl<'a> Assignment<'a> {
    fn new(problem: &'a Problem) -> Self {
        let nodes = problem.zone_of.len();
        let mut assignment = Assignment {
            problem,
            chosen: vec![Vec::new(); problem.demands.len()],
            slots: vec![Vec::new(); nodes],
            shared: vec![vec![0; nodes]; nodes],
            together: vec![vec![0; nodes]; nodes],
            offers: vec![vec![Offers::default(); nodes]; nodes],
        };
        // The free slots are pencilled in, so that the first shards choose in the light of where the later ones are.
        for (shard, demand) in problem.demands.iter().enumerate() {
            let free =
                problem.candidates.iter().filter(|node| demand.costs[**node] == 0 && !demand.fixed.contains(node));
            free.for_each(|&node| assignment.occupy(shard, node));
        }
        assignment
    }

    fn take_cheapest(&mut self, shard: usize) {
        let (problem, demand) = (self.problem, &self.problem.demands[shard]);
        self.chosen[shard].clone().into_iter().for_each(|node| self.vacate(shard, node));
        for _ in 0..problem.slots_per_shard {
            let spread = self.spread(shard);
            let open = problem.candidates.iter().copied().filter(|&node| !spread.has_copy[node]);
            let best = open.min_by_key(|&node| {
                let load = (self.slots[node].len(), problem.has_handicap[node]);
                (spread.copies_beside(node), demand.costs[node], self.overlap(shard, node, node), load)
            });
            best.into_iter().for_each(|node| self.occupy(shard, node));
        }
        self.count_offers(shard, 1);
    }

    /// The chain of moves that gains most, if any gains. This is Bellman and Ford's search, from all nodes at once.
    /// Of two chains that are otherwise equal the shorter wins, and so its links never get in each other's way.
    fn best_chain(&self) -> Option<Vec<Link>> {
        let (candidates, nodes) = (&self.problem.candidates, self.slots.len());
        let burden = |node: usize| {
            self.slots[node].len() as i64 * LOAD_WEIGHT + i64::from(self.problem.has_handicap[node]) * HANDICAP_WEIGHT
        };
        let mut distance: Vec<_> = (0..nodes).map(|node| -burden(node)).collect();
        let mut reached_by: Vec<Option<Link>> = vec![None; nodes];
        let mut queue = VecDeque::from(candidates.clone());
        queue.make_contiguous().sort_by_key(|&node| distance[node]);
        let mut is_queued = vec![true; nodes];
        while let Some(from) = queue.pop_front() {
            is_queued[from] = false;
            for &to in candidates {
                let Some(added_cost) = self.offers[from][to].cheapest() else { continue };
                let through = distance[from] + added_cost * COST_WEIGHT + 1;
                if through < distance[to] {
                    (distance[to], reached_by[to]) = (through, Some(Link { from, to, added_cost }));
                    queue.extend((!std::mem::replace(&mut is_queued[to], true)).then_some(to));
                }
            }
        }
        let (loss, end) = candidates.iter().map(|&node| (distance[node] + burden(node) + LOAD_WEIGHT, node)).min()?;
        (loss < 0).then(|| std::iter::successors(reached_by[end], |link| reached_by[link.from]).collect())
    }

    /// Makes the move with the slot that best evens out what nodes share. Says whether there was one.
    fn shift(&mut self, Link { from, to, added_cost }: Link) -> bool {
        let offered = self.slots[from].iter().copied();
        let offered = offered.filter(|&shard| self.added_cost(shard, from, to) == added_cost);
        let mut offered: Vec<_> =
            offered.map(|shard| (self.overlap(shard, to, from) - self.overlap(shard, from, from), shard)).collect();
        offered.sort_unstable();
        let Some((_, shard)) = offered.into_iter().find(|&(_, shard)| self.spread(shard).allows(from, to)) else {
            return false;
        };
        self.count_offers(shard, -1);
        self.vacate(shard, from);
        self.occupy(shard, to);
        self.count_offers(shard, 1);
        true
    }

    fn count_offers(&mut self, shard: usize, change: i16) {
        let spread = self.spread(shard);
        for &from in &self.chosen[shard] {
            for &to in self.problem.candidates.iter().filter(|&&to| spread.allows(from, to)) {
                let added_cost = self.added_cost(shard, from, to);
                self.offers[from][to].count(added_cost, change);
            }
        }
    }

    fn added_cost(&self, shard: usize, from: usize, to: usize) -> i64 {
        let costs = &self.problem.demands[shard].costs;
        i64::from(costs[to]) - i64::from(costs[from])
    }

    /// How many shards `node` shares with this shard's partners, and then with its copies that are not `leaving`.
    fn overlap(&self, shard: usize, node: usize, leaving: usize) -> i32 {
        let demand = &self.problem.demands[shard];
        let with_partners: i32 = demand.partners.iter().map(|&partner| self.shared[node][partner]).sum();
        let staying = self.chosen[shard].iter().chain(&demand.fixed).filter(|&&copy| copy != leaving);
        with_partners * PARTNER_WEIGHT + staying.map(|&copy| self.together[node][copy]).sum::<i32>()
    }

    fn occupy(&mut self, shard: usize, node: usize) {
        self.count_sharing(shard, node, 1);
        self.chosen[shard].push(node);
        self.slots[node].push(shard);
    }

    fn vacate(&mut self, shard: usize, node: usize) {
        self.chosen[shard].retain(|&other| other != node);
        self.slots[node].retain(|&other| other != shard);
        self.count_sharing(shard, node, -1);
    }

    fn count_sharing(&mut self, shard: usize, node: usize, change: i32) {
        let demand = &self.problem.demands[shard];
        demand.partners.iter().for_each(|&partner| self.shared[node][partner] += change);
        for &copy in self.chosen[shard].iter().chain(&demand.fixed) {
            self.together[node][copy] += change;
            self.together[copy][node] += change;
        }
    }

    fn spread(&self, shard: usize) -> Spread<'a> {
        let zone_of = self.problem.zone_of;
        let mut spread = Spread { zone_of, has_copy: vec![false; zone_of.len()], in_zone: vec![0; zone_of.len()] };
        for &node in self.chosen[shard].iter().chain(&self.problem.demands[shard].fixed) {
            spread.has_copy[node] = true;
            spread.in_zone[zone_of[node]] += 1;
        }
        spread
    }
}

/// Where one shard's copies are.
struct Spread<'a> {
    zone_of: &'a [usize],
    has_copy: Vec<bool>,
    in_zone: Vec<u8>,
}

impl Spread<'_> {
    fn copies_beside(&self, node: usize) -> u8 {
        self.in_zone[self.zone_of[node]]
    }

    /// Whether a copy can move and leave the shard no less spread over the zones.
    fn allows(&self, from: usize, to: usize) -> bool {
        let stays_in_zone = self.zone_of[from] == self.zone_of[to];
        !self.has_copy[to] && (stays_in_zone || self.copies_beside(to) < self.copies_beside(from))
    }
}
