//! Events for the tests, each with the simulator's signal that it must count.

use pmukit_core::{
    CounterSet, FreeRunning, Group, GroupRule, RegisterAddress, Request, ResolvedEvent, Route,
    Routes, Selection, Source, SourceKind,
};
use pmukit_sim::{Model, Signal};

pub(crate) type Pair = (ResolvedEvent, Signal);

fn event(
    routes: impl IntoIterator<Item = Route>,
    adjust: impl FnOnce(&mut Selection),
) -> ResolvedEvent {
    let mut selection = Selection::default();
    selection.routes = Routes::default();
    routes.into_iter().for_each(|route| selection.routes.push(route).unwrap());
    adjust(&mut selection);
    let mut source = Source::new("cpu".into(), SourceKind::Core(0));
    source.request = Some(Request::from(selection));
    ResolvedEvent::new("test", vec![source])
}

fn on(counters: CounterSet, code: u16, unit_mask: u16) -> Pair {
    let route = Route { counters, ..Route::new(code.into(), unit_mask.into()) };
    (event([route], |_| {}), Signal::event(code, unit_mask))
}

pub(crate) fn coded(code: u16, unit_mask: u16) -> Pair {
    on(CounterSet::ANY_GENERAL, code, unit_mask)
}

pub(crate) fn fixed(number: u8) -> Pair {
    let (code, unit_mask) = [(0xc0, 0), (0x3c, 0), (0, 3), (0, 4)][usize::from(number)];
    on(CounterSet::new(0, 1 << number), code, unit_mask)
}

pub(crate) fn offcore(bits: u64) -> Pair {
    let route = |code, at| Route { register: Some(RegisterAddress(at)), ..Route::new(code, 1) };
    (
        event([route(0x2a, 0x1a6), route(0x2b, 0x1a7)], |it| it.extra = Some(bits)),
        Signal::Offcore(bits),
    )
}

fn front_end(value: u64) -> Pair {
    let route = Route { register: Some(RegisterAddress(0x3f7)), ..Route::new(0xc6, 1) };
    (event([route], |it| it.extra = Some(value)), Signal::FrontEnd(value))
}

fn netburst_with(escr: u32, select: u8, mask: u16, adjust: impl FnOnce(&mut Selection)) -> Pair {
    let route = |at| Route {
        register: Some(RegisterAddress(at)),
        ..Route::new(select.into(), mask.into())
    };
    let signal = Signal::NetBurst { escr: RegisterAddress(escr), select, mask };
    (event([route(escr), route(escr + 1)], adjust), signal)
}

pub(crate) fn netburst(escr: u32, select: u8, mask: u16) -> Pair {
    netburst_with(escr, select, mask, |_| {})
}

pub(crate) fn replay(cause: u32, kind: u32) -> Pair {
    let (event, _) = netburst_with(0x3cc, 9, 1, |it| {
        (it.tagging.pebs_enable, it.tagging.pebs_matrix_vert) = (1 << 24 | cause, kind);
    });
    (event, Signal::Replay { cause, kind })
}

/// x87 micro-operations, with tag 0 set on them.
pub(crate) fn tagged_x87() -> Pair {
    netburst_with(0x3a4, 4, 0x8000, |it| it.tagging.tags = 1)
}

pub(crate) fn free_running(kind: FreeRunning) -> ResolvedEvent {
    let mut source = Source::new("msr".into(), SourceKind::Other);
    source.free_running = Some(kind);
    ResolvedEvent::new("test", vec![source])
}

pub(crate) fn grouped(mut events: Vec<ResolvedEvent>, rule: GroupRule) -> Vec<ResolvedEvent> {
    events.iter_mut().for_each(|event| event.group = Some(Group { id: 0, rule }));
    events
}

pub(crate) fn only_events(pairs: &[Pair]) -> Vec<ResolvedEvent> {
    pairs.iter().map(|(event, _)| event.clone()).collect()
}

/// Events of every kind that `model` has. No two have the same signal, and the awkward come first.
pub(crate) fn catalogue(model: Model) -> Vec<Pair> {
    let plain =
        [(0xc4, 0), (0xc5, 0), (0x2e, 0x41), (0x2e, 0x4f), (0x24, 0x27), (0x85, 1), (0x80, 2)];
    let plain = plain.into_iter().chain([(0x28, 0x07), (0x49, 0x0e), (0x63, 4)]);
    let special = match model {
        Model::P6 => vec![coded(0x12, 0), coded(0x14, 0), coded(0x11, 0), coded(0xc1, 0)],
        Model::Core2 => vec![fixed(0), fixed(2), coded(0x3c, 0)],
        Model::SapphireRapids => {
            let extras = [offcore(0x1_0001), front_end(0x11), offcore(0x2_0002), offcore(0x4_0004)];
            extras
                .into_iter()
                .chain([fixed(0), fixed(2), fixed(3), coded(0x3c, 0), front_end(0x12)])
                .collect()
        }
        Model::K8 => vec![coded(0x76, 0)],
        Model::Zen2 | Model::Zen4 => vec![coded(3, 0xff), coded(0x18e, 0x1f), coded(0x28f, 3)],
        _ => {
            let units = [
                (0x3b8, 2, 1),
                (0x3b8, 1, 1),
                (0x3cc, 6, 4),
                (0x3a0, 0xc, 0x100),
                (0x3a2, 0x17, 1),
            ];
            let more =
                [(0x3a4, 8, 0x8000), (0x3a8, 2, 4), (0x3aa, 3, 2), (0x3ac, 1, 1), (0x3ae, 8, 2)];
            let rest =
                [(0x3b2, 3, 1), (0x3b6, 0x18, 2), (0x3c0, 9, 4), (0x3c2, 4, 2), (0x3c4, 6, 0x10)];
            let all = [units, more, rest].concat().into_iter().chain([(0x3ca, 1, 0x20)]);
            let all = all.map(|(escr, select, mask)| netburst(escr, select, mask));
            return [replay(1, 1), replay(4, 2)].into_iter().chain(all).collect();
        }
    };
    special.into_iter().chain(plain.map(|(code, unit_mask)| coded(code, unit_mask))).collect()
}
