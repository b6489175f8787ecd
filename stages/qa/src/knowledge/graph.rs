//! A knowledge graph, whose triples are walked both ways.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;

use super::{Core, Knowledge, Neighbour, Omission};
use crate::dataset::{Question, Triple};

pub struct Graph<'a> {
    entities: IndexSet<&'a str>,
    /// The head and tail of each triple.
    ends: Vec<[usize; 2]>,
    /// The triples of each entity.
    incident: Vec<Vec<usize>>,
}

/// For each entity reached, its distance from the start.
type Distances = HashMap<usize, usize>;

/// The sum of the degrees along a path, and its triples.
type Route = (usize, Vec<usize>);

/// What the walks back from the answers have found.
#[derive(Default)]
struct Walked {
    routes: HashMap<usize, Route>,
    triples: BTreeSet<usize>,
}

impl<'a> Graph<'a> {
    pub fn new(triples: &'a [Triple]) -> Self {
        let mut entities = IndexSet::new();
        let number = |triple: &'a Triple| triple.ends().map(|name| entities.insert_full(name).0);
        let ends: Vec<_> = triples.iter().map(number).collect();
        let mut incident = vec![Vec::new(); entities.len()];
        for (triple, &[head, tail]) in ends.iter().enumerate() {
            incident[head].push(triple);
            if tail != head {
                incident[tail].push(triple);
            }
        }
        Self { entities, ends, incident }
    }

    fn known(&self, names: &[String]) -> Vec<usize> {
        names.iter().filter_map(|name| self.entities.get_index_of(name.as_str())).collect()
    }

    /// Each triple of `entity`, with the entity at its other end.
    fn steps(&self, entity: usize) -> impl Iterator<Item = (usize, usize)> {
        self.incident[entity].iter().map(move |&triple| {
            let [head, tail] = self.ends[triple];
            (triple, if head == entity { tail } else { head })
        })
    }

    /// The distances from the nearest of `starts`, up to `hops`.
    fn distances(&self, starts: &[usize], hops: usize) -> Distances {
        let mut distances: Distances = starts.iter().map(|start| (*start, 0)).collect();
        let mut ring = starts.to_vec();
        for distance in 1..=hops {
            ring = ring.iter().flat_map(|from| self.steps(*from)).map(|(_, to)| to).collect();
            ring.retain(|to| {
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
            (degrees + self.incident[from].len(), [before, vec![triple]].concat())
        });
        let best = ways.min().unwrap_or_default();
        walked.routes.insert(entity, best.clone());
        best
    }

    fn entities_of(&self, triples: &[usize]) -> IndexSet<usize> {
        triples.iter().flat_map(|triple| self.ends[*triple]).collect()
    }
}

impl Knowledge for Graph<'_> {
    fn core(&self, question: &Question, hops: usize) -> Result<Core, Omission> {
        let (topics, answers) = (self.known(&question.topics), self.known(&question.answers));
        if topics.is_empty() {
            return Err(Omission::UnknownTopic);
        } else if question.answers.is_empty() {
            return Ok(Core::default());
        } else if answers.is_empty() {
            return Err(Omission::UnknownAnswer);
        }
        let (mut routes, mut walked) = (Vec::new(), Walked::default());
        for topic in topics {
            walked.routes.clear();
            // The last hop is taken from the answer's side, which spares the widest ring.
            let distances = self.distances(&[topic], hops - 1);
            for &answer in &answers {
                if answer == topic {
                    let loops = self.steps(topic).filter(|(_, to)| *to == topic);
                    routes.extend(loops.map(|(triple, _)| vec![triple]));
                } else {
                    routes.push(self.route(answer, &distances, &mut walked).1);
                }
            }
        }
        routes.retain(|route| !route.is_empty());
        if routes.is_empty() {
            Err(Omission::NoPath)
        } else {
            Ok(Core::new(routes, walked.triples))
        }
    }

    fn surroundings(&self, question: &Question, core: &[usize], hops: usize) -> Vec<Neighbour> {
        let (topics, answers) = (self.known(&question.topics), self.known(&question.answers));
        if core.is_empty() {
            let distances = self.distances(&topics, hops - 1);
            let near = distances.keys().flat_map(|entity| &self.incident[*entity]);
            let score = |&triple: &usize| {
                let ends =
                    self.ends[triple].map(|end| (*distances.get(&end).unwrap_or(&hops), end));
                let (distance, anchor) = ends[0].min(ends[1]);
                Neighbour { triple, score: hops - distance, anchor }
            };
            return near.collect::<BTreeSet<_>>().into_iter().map(score).collect();
        }
        let on_path = self.entities_of(core);
        let near: BTreeSet<_> = on_path.iter().flat_map(|entity| &self.incident[*entity]).collect();
        let score = |&triple: &usize| {
            let has =
                |set: &[usize]| usize::from(self.ends[triple].iter().any(|e| set.contains(e)));
            let [head, tail] = self.ends[triple];
            let anchor = if on_path.contains(&head) { head } else { tail };
            Neighbour { triple, score: 3 + 2 * has(&topics) + 2 * has(&answers), anchor }
        };
        near.into_iter().map(score).collect()
    }

    fn supporting(&self, question: &Question, core: &[usize], per_entity: usize) -> Vec<usize> {
        let mut entities = self.entities_of(core);
        if core.is_empty() {
            entities.extend(self.known(&question.topics));
        }
        let mut found = Vec::new();
        for entity in entities {
            let is_new = |triple: &&usize| !core.contains(triple) && !found.contains(*triple);
            let new: Vec<_> =
                self.incident[entity].iter().filter(is_new).take(per_entity).collect();
            found.extend(new);
        }
        found
    }

    fn names(&self) -> Vec<&str> {
        self.entities.iter().copied().collect()
    }
}
