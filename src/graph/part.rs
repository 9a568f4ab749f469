use super::Graph;
use crate::model::{Kind, Plan};

/// The nodes of one run.
pub struct Part {
    pub graph: Graph,
    /// Whether each task or gate depends on something that was left out. Such a gate judges what is there. Such a
    /// task, which might ship a release, does not run.
    pub partial: Vec<bool>,
}

impl Part {
    pub fn whole(graph: Graph) -> Self {
        Self { partial: vec![false; graph.nodes.len()], graph }
    }

    /// Keeps `roots` and what they need. A cell brings all of its needs and a gate brings none. A task brings all
    /// but the cells.
    pub(super) fn narrow(self, roots: &[bool]) -> Self {
        let Self { graph, partial: mut lacking } = self;
        let kind = |index: usize| graph.nodes[index].work.kind();
        let is_cell = |index: usize| kind(index).is_cell();
        let marked = |mark: &dyn Fn(usize) -> bool| (0..roots.len()).map(mark).collect::<Vec<_>>();

        let for_cells = graph.with_needs(marked(&|index| roots[index] && is_cell(index)));
        for &index in &graph.order {
            lacking[index] |=
                is_cell(index) && !for_cells[index] || graph.nodes[index].needs.iter().any(|need| lacking[*need]);
        }
        let mut for_tasks = marked(&|index| roots[index] && kind(index) == Kind::Task);
        for &index in graph.order.iter().rev() {
            if for_tasks[index] {
                graph.nodes[index].needs.iter().for_each(|need| for_tasks[*need] |= !is_cell(*need));
            }
        }
        let kept = marked(&|index| roots[index] || for_cells[index] || for_tasks[index]);

        let mut next = 0..;
        let renumbered: Vec<_> = kept.iter().map(|kept| kept.then(|| next.next()).flatten()).collect();
        let (mut nodes, mut partial) = (Vec::new(), Vec::new());
        for (index, mut node) in graph.nodes.into_iter().enumerate().filter(|(index, _)| kept[*index]) {
            node.needs = node.needs.iter().filter_map(|need| renumbered[*need]).collect();
            partial.push(lacking[index] && node.work.sandbox().is_none());
            nodes.push(node);
        }
        Self { graph: Graph::new(Plan { path: graph.path, nodes }), partial }
    }
}
