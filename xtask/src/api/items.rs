//! What each module of each library defines and imports.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use quote::ToTokens;
use syn::{Attribute, Fields, ImplItem, Item, Signature, TraitItem, UseTree, Visibility};

/// A path from a crate's name.
pub(super) type Place = Vec<String>;

#[derive(Default)]
pub(super) struct Module {
    pub(super) names: Vec<Name>,
    /// Each `impl`: the type as written, and what it adds.
    pub(super) impls: Vec<(Place, Vec<String>)>,
    /// Each type that derefs to another, both as written.
    pub(super) derefs: Vec<(Place, Place)>,
}

/// A name in a module. A glob import is called `*`.
pub(super) struct Name {
    pub(super) name: String,
    pub(super) is_public: bool,
    /// The path that it imports, as written.
    pub(super) import: Option<Place>,
    /// The endings of its lines in the listing, such as `::field: u32`.
    pub(super) members: Vec<String>,
}

pub(super) fn read_crates(root: &Path) -> Result<BTreeMap<Place, Module>> {
    let mut modules = BTreeMap::new();
    for entry in fs::read_dir(root.join("crates"))? {
        let entry = entry?;
        let (name, source) = (entry.file_name().display().to_string(), entry.path().join("src"));
        if source.join("lib.rs").exists() {
            read(
                parse(&source.join("lib.rs"))?,
                vec![name.replace('-', "_")],
                &source,
                &mut modules,
            )?;
        }
    }
    Ok(modules)
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    Ok(syn::parse_file(&fs::read_to_string(file)?)
        .with_context(|| file.display().to_string())?
        .items)
}

fn read(
    items: Vec<Item>,
    place: Place,
    folder: &Path,
    all: &mut BTreeMap<Place, Module>,
) -> Result<()> {
    let mut module = all.remove(&place).unwrap_or_default();
    for item in items {
        let (vis, ident, members) = match item {
            Item::Mod(it) => {
                let name = it.ident.to_string();
                let files = [folder.join(format!("{name}.rs")), folder.join(&name).join("mod.rs")];
                let items = match (it.content, files.iter().find(|file| file.exists())) {
                    (Some((_, items)), _) => items,
                    (None, Some(file)) => parse(file)?,
                    (None, None) => Vec::new(),
                };
                read(
                    items,
                    [&place[..], std::slice::from_ref(&name)].concat(),
                    &folder.join(name),
                    all,
                )?;
                (it.vis, it.ident, Vec::new())
            }
            Item::Use(it) => {
                imports(&it.tree, Vec::new(), is_public(&it.vis), &mut module.names);
                continue;
            }
            Item::Impl(it) => {
                read_impl(&it, &mut module);
                continue;
            }
            Item::Struct(it) => {
                (it.vis, it.ident, [derives(&it.attrs), fields(&it.fields, "", false)].concat())
            }
            Item::Enum(it) => {
                let variants = it.variants.iter().flat_map(|variant| {
                    let name = format!("::{}", variant.ident);
                    fields(&variant.fields, &name, true).into_iter().chain([name])
                });
                (it.vis, it.ident, variants.chain(derives(&it.attrs)).collect())
            }
            Item::Trait(it) => {
                let methods = it.items.iter().filter_map(|item| match item {
                    TraitItem::Fn(it) => Some(format!("::{}{}", it.sig.ident, types(&it.sig))),
                    _ => None,
                });
                (it.vis, it.ident, methods.collect())
            }
            Item::Fn(it) => (it.vis, it.sig.ident.clone(), vec![types(&it.sig)]),
            Item::Const(it) => (it.vis, it.ident, Vec::new()),
            Item::Static(it) => (it.vis, it.ident, Vec::new()),
            Item::Type(it) => (it.vis, it.ident, Vec::new()),
            _ => continue,
        };
        module.names.push(Name {
            name: ident.to_string(),
            is_public: is_public(&vis),
            import: None,
            members,
        });
    }
    all.insert(place, module);
    Ok(())
}

fn read_impl(block: &syn::ItemImpl, module: &mut Module) {
    let Some(owner) = written_path(&block.self_ty) else { return };
    let mut members =
        Vec::from_iter(block.trait_.iter().map(|(_, path, _)| format!(": {}", text(path))));
    for item in &block.items {
        match item {
            ImplItem::Fn(it) if is_public(&it.vis) => {
                members.push(format!("::{}{}", it.sig.ident, types(&it.sig)))
            }
            ImplItem::Const(it) if is_public(&it.vis) => members.push(format!("::{}", it.ident)),
            ImplItem::Type(it) if members == [": Deref"] => {
                module.derefs.extend(written_path(&it.ty).map(|target| (owner.clone(), target)));
            }
            _ => {}
        }
    }
    module.impls.push((owner, members));
}

fn imports(tree: &UseTree, mut path: Place, is_public: bool, names: &mut Vec<Name>) {
    let (last, name) = match tree {
        UseTree::Path(it) => {
            path.push(it.ident.to_string());
            return imports(&it.tree, path, is_public, names);
        }
        UseTree::Group(it) => {
            return it.items.iter().for_each(|it| imports(it, path.clone(), is_public, names));
        }
        UseTree::Name(it) => (Some(&it.ident), None),
        UseTree::Rename(it) => (Some(&it.ident), Some(it.rename.to_string())),
        UseTree::Glob(_) => (None, Some("*".into())),
    };
    path.extend(last.map(ToString::to_string).filter(|last| last != "self"));
    let name = name.or(path.last().cloned()).unwrap_or_default();
    names.push(Name { name, is_public, import: Some(path), members: Vec::new() });
}

fn is_public(vis: &Visibility) -> bool {
    matches!(vis, Visibility::Public(_))
}

fn written_path(ty: &syn::Type) -> Option<Place> {
    let syn::Type::Path(it) = ty else { return None };
    Some(it.path.segments.iter().map(|segment| segment.ident.to_string()).collect())
}

fn fields(fields: &Fields, variant: &str, all: bool) -> Vec<String> {
    let public =
        fields.iter().zip(fields.members()).filter(|(field, _)| all || is_public(&field.vis));
    public.map(|(field, name)| format!("{variant}.{}: {}", text(&name), text(&field.ty))).collect()
}

fn derives(attributes: &[Attribute]) -> Vec<String> {
    let lists = attributes.iter().filter_map(|it| it.meta.require_list().ok());
    let lists = lists.filter(|list| list.path.is_ident("derive")).map(|list| text(&list.tokens));
    lists
        .flat_map(|list| Vec::from_iter(list.split_terminator(',').map(|name| format!(": {name}"))))
        .collect()
}

fn types(signature: &Signature) -> String {
    let inputs = signature.inputs.iter().map(|input| match input {
        syn::FnArg::Receiver(it) => text(&it.ty),
        syn::FnArg::Typed(it) => text(&it.ty),
    });
    format!("({}){}", Vec::from_iter(inputs).join(","), text(&signature.output))
}

/// Code without its spaces, and with only the last word of each path.
fn text(code: &impl ToTokens) -> String {
    let (code, mut words) = (code.to_token_stream().to_string(), Vec::new());
    let spaced = code.replace('(', "( ").replace('[', "[ ");
    for word in spaced.split_whitespace() {
        match word {
            "::" => drop(words.pop()),
            "impl" | "dyn" | "mut" => words.push(format!("{word} ")),
            _ => words.push(word.to_owned()),
        }
    }
    words.concat()
}
