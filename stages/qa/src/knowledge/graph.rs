//! A knowledge graph, whose triples are walked both ways.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;
use petgraph::graph::UnGraph;
use petgraph::visit::EdgeRef;

use super::retrieval::{Core, Knowledge, Neighbour, SkipReason};
use crate::dataset::{Question, Triple};

/// An edge's index is that of its triple.
pub struct Graph<'a> {
    entities: IndexSet<&'a str>,
    graph: UnGraph<(), (), usize>,
}

/// For each entity reached, its distance from the start.
type Distances = HashMap<usize, usize>;

/// The sum of the degrees along a path, and its triples.
type Route = (usize, Vec<usize>);

/// The memo of the walks back from the answers: the best route to each entity, and all triples met.
#[derive(Default)]
struct Walked {
    routes: HashMap<usize, Route>,
    triples: BTreeSet<usize>,
}

impl<'a> Graph<'a> {
    pub fn new(triples: &'a [Triple]) -> Self {
        let mut entities = IndexSet::new();
        let number = |triple: &'a Triple| triple.ends().map(|name| entities.insert_full(name).0);
        let graph = UnGraph::from_edges(triples.iter().map(number).map(<(usize, usize)>::from));
        Self { entities, graph }
    }

    /// The head and tail of a triple.
    fn ends(&self, triple: usize) -> [usize; 2] {
        let edge = &self.graph.raw_edges()[triple];
        [edge.source().index(), edge.target().index()]
    }

    fn known(&self, names: &[String]) -> Vec<usize> {
        names.iter().filter_map(|name| self.entities.get_index_of(name.as_str())).collect()
    }

    /// Each triple of `entity`, with the entity at its other end.
    fn steps(&self, entity: usize) -> impl Iterator<Item = (usize, usize)> {
        self.graph.edges(entity.into()).map(|edge| (edge.id().index(), edge.target().index()))
    }

    /// The triples of any of `entities`, in order.
    fn incident<'e>(&self, entities: impl IntoIterator<Item = &'e usize>) -> BTreeSet<usize> {
        entities.into_iter().flat_map(|from| self.steps(*from)).map(|(triple, _)| triple).collect()
    }

    /// The distances from the nearest of `starts`, up to `hops`. petgraph's searches have no
    /// such limit, and would cross the whole graph for each question.
    fn distances(&self, starts: &[usize], hops: usize) -> Distances {
        let mut distances: Distances = starts.iter().map(|start| (*start, 0)).collect();
        let mut frontier = starts.to_vec();
        for distance in 1..=hops {
            frontier =
                frontier.iter().flat_map(|from| self.steps(*from)).map(|(_, to)| to).collect();
            frontier.retain(|to| {
                !distances.contains_key(to) && distances.insert(*to, distance).is_none()
            });
        }
        distances
    }

    /// The steps from `entity` that lead one nearer to the start.
    fn steps_back(&self, entity: usize, distances: &Distances) -> Vec<(usize, usize)> {
        let distance = |to: &usize| distances.get(to).copied();
        let nearest = self.steps(entity).filter_map(|(_, to)| distance(&to)).min();
        let nearer = nearest.filter(|near| distance(&entity).is_none_or(|own| *near < own));
        self.steps(entity).filter(|(_, to)| nearer.is_some() && distance(to) == nearer).collect()
    }

    /// The shortest path from the start to `entity` whose entities have the fewest triples, since
    /// one through a hub such as a genre says little. The triples of all go into `walked`.
    fn route(&self, entity: usize, distances: &Distances, walked: &mut Walked) -> Route {
        if let Some(known) = walked.routes.get(&entity) {
            return known.clone();
        }
        let ways = self.steps_back(entity, distances).into_iter().map(|(triple, from)| {
            walked.triples.insert(triple);
            let (degrees, before) = self.route(from, distances, walked);
            (degrees, [before, vec![triple]].concat())
        });
        let mut best = ways.min().unwrap_or_default();
        best.0 += self.steps(entity).count();
        walked.routes.insert(entity, best.clone());
        best
    }

    fn entities_of(&self, triples: &[usize]) -> IndexSet<usize> {
        triples.iter().flat_map(|triple| self.ends(*triple)).collect()
    }
}

impl Knowledge for Graph<'_> {
    fn core(&self, question: &Question, hops: usize) -> Result<Core, SkipReason> {
        let (topics, answers) = (self.known(&question.topics), self.known(&question.answers));
        if topics.is_empty() {
            return Err(SkipReason::UnknownTopic);
        } else if question.answers.is_empty() {
            return Ok(Core::default());
        } else if answers.is_empty() {
            return Err(SkipReason::UnknownAnswer);
        }
        let (mut routes, mut walked) = (Vec::new(), Walked::default());
        for topic in topics {
            walked.routes.clear();
            // The last hop is taken from the answer's side, which avoids the largest frontier.
            let distances = self.distances(&[topic], hops - 1);
            for &answer in &answers {
                if answer == topic {
                    let loops = self.steps(topic).filter(|(_, to)| *to == topic);
                    routes.extend(BTreeSet::from_iter(loops.map(|(triple, _)| vec![triple])));
                } else {
                    routes.push(self.route(answer, &distances, &mut walked).1);
                }
            }
        }
        routes.retain(|route| !route.is_empty());
        (!routes.is_empty()).then(|| Core::new(routes, walked.triples)).ok_or(SkipReason::NoPath)
    }

    fn neighbourhood(&self, question: &Question, core: &[usize], hops: usize) -> Vec<Neighbour> {
        let (topics, answers) = (self.known(&question.topics), self.known(&question.answers));
        if core.is_empty() {
            let distances = self.distances(&topics, hops - 1);
            let score = |&triple: &usize| {
                let ends =
                    self.ends(triple).map(|end| (*distances.get(&end).unwrap_or(&hops), end));
                let (distance, anchor) = ends[0].min(ends[1]);
                Neighbour { triple, score: hops - distance, anchor }
            };
            return self.incident(distances.keys()).iter().map(score).collect();
        }
        let on_path = self.entities_of(core);
        let score = |&triple: &usize| {
            let has =
                |set: &[usize]| usize::from(self.ends(triple).iter().any(|e| set.contains(e)));
            let [head, tail] = self.ends(triple);
            let anchor = if on_path.contains(&head) { head } else { tail };
            Neighbour { triple, score: 3 + 2 * has(&topics) + 2 * has(&answers), anchor }
        };
        self.incident(&on_path).iter().map(score).collect()
    }

    fn supporting(
        &self,
        question: &Question,
        core: &[usize],
        per_entity: usize,
        eligible: &dyn Fn(usize) -> bool,
    ) -> Vec<usize> {
        let mut entities = self.entities_of(core);
        if core.is_empty() {
            entities.extend(self.known(&question.topics));
        }
        let mut found = Vec::new();
        for entity in entities {
            let is_new = |triple: &usize| eligible(*triple) && !found.contains(triple);
            let new = self.incident([&entity]).into_iter().filter(is_new).take(per_entity);
            found.extend(Vec::from_iter(new));
        }
        found
    }

    fn names(&self) -> Vec<&str> {
        self.entities.iter().copied().collect()
    }
}
