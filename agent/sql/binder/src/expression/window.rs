//! Calls with OVER, and the windows that they name.

use datafusion::logical_expr::{Expr, WindowFrameUnits};
use datafusion::sql::sqlparser::ast::{
    self, NamedWindowDefinition, NamedWindowExpr, WindowFrameBound, WindowSpec, WindowType,
};
use gridiron_functions::{FrameBound, Typed, Window};
use gridiron_shared::{Error, Result, SqlState, bail};

use super::call::CallSyntax;
use crate::algebra::{column, columns_in, replace};
use crate::binder::{Binder, Clause};
use crate::deferred::Deferred;
use crate::syntax::{Locate, identifier};

/// A window, with the parts that it takes from a named one filled in.
#[derive(Clone, Copy)]
struct WindowSyntax<'a> {
    partition_by: &'a [ast::Expr],
    order_by: &'a [ast::OrderByExpr],
    frame: Option<&'a ast::WindowFrame>,
}

fn find_named<'a>(name: &ast::Ident, windows: &[(String, WindowSyntax<'a>)]) -> Result<WindowSyntax<'a>> {
    let wanted = identifier(name);
    let found = windows.iter().find(|(name, _)| *name == wanted).map(|(_, window)| *window);
    found.ok_or_else(|| Error::new(SqlState::UNDEFINED_OBJECT, format!("window \"{wanted}\" does not exist")).at(name))
}

fn complete<'a>(spec: &'a WindowSpec, windows: &[(String, WindowSyntax<'a>)]) -> Result<WindowSyntax<'a>> {
    let WindowSpec { window_name, partition_by, order_by, window_frame } = spec;
    let own = WindowSyntax { partition_by, order_by, frame: window_frame.as_ref() };
    let Some(name) = window_name else { return Ok(own) };
    let (base, name) = (find_named(name, windows)?, identifier(name));
    if !partition_by.is_empty() {
        bail!(WINDOWING_ERROR, "cannot override PARTITION BY clause of window \"{name}\"");
    }
    if !order_by.is_empty() && !base.order_by.is_empty() {
        bail!(WINDOWING_ERROR, "cannot override ORDER BY clause of window \"{name}\"");
    }
    if base.frame.is_some() {
        bail!(WINDOWING_ERROR, "cannot copy window \"{name}\" because it has a frame clause");
    }
    Ok(WindowSyntax { order_by: if order_by.is_empty() { base.order_by } else { order_by }, frame: own.frame, ..base })
}

/// The windows of a WINDOW clause.
#[derive(Default)]
pub(crate) struct NamedWindows<'a>(Vec<(String, WindowSyntax<'a>)>);

impl<'a> NamedWindows<'a> {
    pub fn new(definitions: &'a [NamedWindowDefinition]) -> Result<Self> {
        let mut windows = Vec::new();
        for NamedWindowDefinition(name, definition) in definitions {
            if find_named(name, &windows).is_ok() {
                bail!(WINDOWING_ERROR, "window \"{}\" is already defined", identifier(name));
            }
            let window = match definition {
                NamedWindowExpr::NamedWindow(other) => find_named(other, &windows)?,
                NamedWindowExpr::WindowSpec(spec) => complete(spec, &windows)?,
            };
            windows.push((identifier(name), window));
        }
        Ok(NamedWindows(windows))
    }
}

impl<'a> Binder<'a> {
    pub(super) fn window_call(&mut self, syntax: &CallSyntax<'a>, over: &'a WindowType) -> Result<Typed> {
        if self.level.clause != Clause::Select {
            bail!(WINDOWING_ERROR, "window functions are not allowed in {}", self.level.clause.name());
        }
        let window = match over {
            WindowType::NamedWindow(name) => find_named(name, &self.level.named_windows.0)?,
            WindowType::WindowSpec(spec) => complete(spec, &self.level.named_windows.0)?,
        };
        let before = self.level.calls;
        let call = self.bind_call(syntax)?;
        if self.level.calls.windows > before.windows {
            bail!(WINDOWING_ERROR, "window function calls cannot be nested");
        }
        if self.level.calls.sets > before.sets {
            bail!(FEATURE_NOT_SUPPORTED, "window function calls cannot contain set-returning function calls");
        }
        let window = self.window(window)?;
        self.level.calls.windows += 1;
        let value = self.environment.window(call, window)?;
        let expr = replace(value.expr, |part| matches!(part, Expr::WindowFunction(_)).then(|| self.name_window(part)))?;
        Ok(Typed::new(expr, value.ty))
    }

    fn name_window(&mut self, call: &Expr) -> Expr {
        let is_same = |name: &&_| matches!(&self.deferred[*name], Deferred::Window(earlier) if earlier == call);
        if let Some(earlier) = self.level.windows.iter().find(is_same).filter(|_| !call.is_volatile()) {
            return column(earlier);
        }
        let name = self.defer("window", Deferred::Window(call.clone()));
        self.level.windows.push(name.clone());
        column(&name)
    }

    fn window(&mut self, WindowSyntax { partition_by, order_by, frame }: WindowSyntax<'a>) -> Result<Window> {
        let windows_before = self.level.calls.windows;
        let partition_by =
            self.expressions(partition_by)?.into_iter().map(|key| self.settled(key)).collect::<Result<_>>()?;
        let order_by = self.sort_keys(order_by)?;
        if self.level.calls.windows > windows_before {
            bail!(WINDOWING_ERROR, "window functions are not allowed in window definitions");
        }
        let Some(ast::WindowFrame { units, start_bound, end_bound }) = frame else {
            let (units, start, end) = (WindowFrameUnits::Range, FrameBound::UnboundedPreceding, FrameBound::CurrentRow);
            return Ok(Window { partition_by, order_by, units, start, end });
        };
        let end_bound = end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        check_frame(start_bound, end_bound)?;
        let (start, end) = (self.frame_bound(start_bound, units)?, self.frame_bound(end_bound, units)?);
        Ok(Window { partition_by, order_by, units: (*units).into(), start, end })
    }

    fn frame_bound(&mut self, bound: &'a WindowFrameBound, units: &ast::WindowFrameUnits) -> Result<FrameBound> {
        let mut offset = |expr: &'a ast::Expr| {
            let offset = self.expression(expr)?;
            if !columns_in([&offset.expr]).is_empty() {
                let message = format!("argument of {units} must not contain variables");
                return Err(Error::new(SqlState::INVALID_COLUMN_REFERENCE, message).at(expr));
            }
            Ok(offset)
        };
        Ok(match bound {
            WindowFrameBound::Preceding(None) => FrameBound::UnboundedPreceding,
            WindowFrameBound::Preceding(Some(expr)) => FrameBound::Preceding(offset(expr)?),
            WindowFrameBound::CurrentRow => FrameBound::CurrentRow,
            WindowFrameBound::Following(Some(expr)) => FrameBound::Following(offset(expr)?),
            WindowFrameBound::Following(None) => FrameBound::UnboundedFollowing,
        })
    }
}

fn check_frame(start: &WindowFrameBound, end: &WindowFrameBound) -> Result<()> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let fault = match (start, end) {
        (Following(None), _) => "frame start cannot be UNBOUNDED FOLLOWING",
        (_, Preceding(None)) => "frame end cannot be UNBOUNDED PRECEDING",
        (CurrentRow, Preceding(_)) => "frame starting from current row cannot have preceding rows",
        (Following(_), Preceding(_) | CurrentRow) => "frame starting from following row cannot have preceding rows",
        _ => return Ok(()),
    };
    Err(Error::new(SqlState::WINDOWING_ERROR, fault))
}
