//! Lists the table of actions.

use std::time::Instant;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Padding, Paragraph};

use super::Screen;
use crate::tui::actions::{Action, BINDINGS, Scope};
use crate::tui::{Request, style};

const SECTIONS: [Scope; 5] = [Scope::Everywhere, Scope::Browsing, Scope::Partitions, Scope::Prompt, Scope::Results];

pub struct Help {
    lines: Vec<Line<'static>>,
    top: usize,
    page: usize,
}

impl Help {
    pub fn new(demo_url: Option<String>) -> Help {
        let mut lines = Vec::new();
        if let Some(url) = demo_url {
            lines.extend([Line::styled("This demo's URL, for psql or gridiron --url", style::HEADING), Line::raw(url)]);
        }
        for scope in SECTIONS {
            lines.push(Line::styled(scope.title(), style::HEADING));
            for binding in BINDINGS.iter().filter(|binding| binding.scope == scope) {
                let keys = binding.keys.iter().map(|key| key.name()).collect::<Vec<_>>().join(", ");
                lines
                    .push(Line::from(vec![Span::styled(format!("  {keys:<19}"), style::KEY), Span::raw(binding.help)]));
            }
        }
        Help { lines, top: 0, page: 0 }
    }
}

impl Screen for Help {
    fn act(&mut self, action: Action, _: Instant) -> Option<Request> {
        if let Action::Move(motion) = action {
            self.top = motion.from(self.top, self.page);
        }
        None
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, _: Instant) {
        let mut block = Block::bordered().title(" Help ").padding(Padding::horizontal(1));
        self.page = block.inner(area).height.into();
        self.top = self.top.min(self.lines.len().saturating_sub(self.page));
        if self.top + self.page < self.lines.len() {
            block = block.title_bottom(Line::raw(" Down for more ").right_aligned());
        }
        frame.render_widget(Paragraph::new(&self.lines[self.top..]).block(block), area);
    }
}
