//! The text of EXPLAIN: one operator to a line, under the operator that reads it.

use std::fmt::Write;

use datafusion::physical_plan::displayable;
use datafusion_distributed::NetworkBoundaryExt;

use crate::Plan;
use crate::distribution::{Measurements, Stage};
use crate::operators::{Operator, Pacing, Portioning};
use crate::planner::PhysicalPlan;

pub(crate) fn lines(plan: &PhysicalPlan, measurements: Option<&Measurements>) -> Vec<String> {
    let mut writer = Writer { lines: Vec::new(), measurements };
    match (measurements, plan.root.as_network_boundary()) {
        // The outermost stage of a measured plan is there only to be measured, and so is the exchange above it.
        (Some(_), Some(boundary)) => {
            let body = plan.root.children()[0].children()[0];
            writer.write(body, 0, boundary.input_stage().num(), &mut 1);
        }
        _ => writer.write(&plan.root, 0, 0, &mut 0),
    }
    writer.lines
}

struct Writer<'a> {
    lines: Vec<String>,
    measurements: Option<&'a Measurements>,
}

impl Writer<'_> {
    /// `position` counts the operators of `stage` in the order that they are written.
    fn write(&mut self, plan: &Plan, mut depth: usize, stage: usize, position: &mut usize) {
        if !plan.is::<Operator<Pacing>>() && !plan.is::<Operator<Portioning>>() {
            let text = displayable(plan.as_ref()).one_line().to_string();
            let mut line = format!("{:depth$}{}", "", text.trim_end());
            if let Some(figures) = self.measurements.and_then(|all| all.get(&(stage, *position)))
                && !plan.is::<Operator<Stage>>()
            {
                let figures: Vec<_> = figures.iter().map(|(name, value)| format!("{name}={value}")).collect();
                _ = write!(line, " ({})", figures.join(", "));
            }
            self.lines.push(line);
            depth += 2;
        }
        *position += 1;
        for input in plan.children() {
            match plan.as_network_boundary() {
                Some(boundary) => self.write(input, depth, boundary.input_stage().num(), &mut 0),
                None => self.write(input, depth, stage, position),
            }
        }
    }
}
