//! Event files in Intel's format, of any size.

use std::path::Path;

use anyhow::{Context, Result};
use pmukit::Target;
use serde_json::{Value, json};

/// Reads a file and builds its table, which is all that `--table` waits for. Gives the rows' number.
pub fn load(path: &Path) -> Result<usize> {
    Ok(pmukit_events::files::load(path)?.without_errors()?.table().len())
}

/// Cascade Lake's built-in events with made-up descriptions, for want of Intel's own file.
pub fn stand_in() -> Result<Value> {
    let target = Target::named("cascadelakex")?;
    let events = target.cores()[0].table.iter().filter_map(|(_, event)| {
        let route = event.selection.routes.first()?;
        let description = format!("Counts {} on this core, as the manual defines it.", event.name);
        let mut entry = json!({
            "EventName": event.name,
            "EventCode": format!("{:#04X}", route.code & 0xff),
            "UMask": format!("{:#04X}", route.unit_mask & 0xff),
            "BriefDescription": description,
            "PublicDescription": description,
            "Counter": "0,1,2,3",
            "CounterHTOff": "0,1,2,3,4,5,6,7",
            "SampleAfterValue": "100003",
            "MSRIndex": format!("{:#x}", route.register.map_or(0, |register| register.0)),
            "MSRValue": format!("{:#x}", route.register.and(event.selection.extra).unwrap_or(0)),
            "CounterMask": event.selection.filter.threshold.to_string(),
        });
        for key in ["TakenAlone", "Invert", "AnyThread", "EdgeDetect", "PEBS", "Data_LA", "Errata"]
        {
            entry[key] = "0".into();
        }
        Some(entry)
    });
    Ok(json!({ "Events": events.collect::<Vec<_>>() }))
}

/// Writes `file` with `times` as many events, each under a name of its own.
pub fn write_repeated(file: &Value, times: usize, path: &Path) -> Result<()> {
    let events = file["Events"].as_array().context("the file has no `Events`")?;
    let copies = (0..times).flat_map(|copy| {
        events.iter().cloned().map(move |mut event| {
            let name = event["EventName"].as_str().unwrap_or_default();
            event["EventName"] = format!("{name}_{copy}").into();
            event
        })
    });
    let repeated = json!({ "Events": copies.collect::<Vec<_>>() });
    Ok(std::fs::write(path, serde_json::to_vec_pretty(&repeated)?)?)
}
