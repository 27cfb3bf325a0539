//! Attributes and listings of HDF5 files, against h5py.

use std::io::ErrorKind::InvalidInput;

use dash::ErrorKind::{Format, InvalidArgument, Mismatch};
use dash::io::{Hdf5, Member};
use dash::{Array, Bool, Complex, Context, Result};

use super::python::{h5py, python};
use super::support::*;
use crate::harness::Case;

pub const CASES: &[Case] = &[case!(agree_with_h5py, units = [2], needs = h5py)];

fn agree_with_h5py(ctx: &Context) -> Result<()> {
    const SCRIPT: &str = include_str!("labels.py");
    in_scratch(ctx, |dir| {
        let at = |name: &str| Hdf5::new(dir.join("a.h5"), name);
        once(ctx, || python("h5py", SCRIPT, dir, &["write"]))?;
        let root = at("/").attributes(ctx)?;
        assert_eq!(
            (root.text("title")?, root.text("ascii")?),
            ("Größe", "plain")
        );
        assert_eq!(
            [root.texts("names")?, root.texts("fixed")?],
            [["u", "v"], ["ab ", "c"]]
        );
        assert_eq!(
            (root.value::<i64>("count")?, root.value::<f64>("ratio")?),
            (-3, 0.5)
        );
        assert_eq!(
            (root.value::<Bool>("on")?.get(), root.value("wave")?),
            (true, Complex::new(1.0, 2.0))
        );
        assert_eq!(
            (
                root.values::<f32>("box")?,
                root.get("box").unwrap().info().shape()
            ),
            (vec![1.0, 2.5, 3.0, 4.0], &[2, 2][..])
        );
        assert!(
            root.values::<f64>("nothing")?.is_empty() && root.values::<f64>("none")?.is_empty()
        );
        assert_fails(
            ctx,
            root.value::<u8>("count"),
            Format,
            &["\"count\"", "a.h5", "-3 does not fit u8"],
        )?;
        assert_fails(
            ctx,
            root.value::<f64>("box"),
            Format,
            &["4 elements", "`values`"],
        )?;
        assert_fails(ctx, root.value::<f64>("title"), Format, &["`text`"])?;
        assert_fails(
            ctx,
            root.text("absent"),
            Format,
            &["\"absent\"", "\"ratio\""],
        )?;
        let of_dataset = at("run/u").attributes(ctx)?;
        assert_fails(
            ctx,
            of_dataset.value::<u64>("mesh"),
            Format,
            &["reference", "h5py"],
        )?;
        assert_fails(
            ctx,
            at("run/v").attributes(ctx),
            Format,
            &["run/v", "\"words\""],
        )?;

        let members = at("/").list(ctx)?;
        let kind = |member: &Member| match member {
            Member::Dataset(info) => format!("{:?}", info.shape()),
            other => format!("{other:?}"),
        };
        let listed = Vec::from_iter(
            members
                .iter()
                .map(|(path, member)| format!("{path} {}", kind(member))),
        );
        let expected = "outside Link; run Group; run/loop Group; run/u [2, 3]; run/words [2]; \
                        soft Link; type Other";
        assert_eq!(listed.join("; "), expected);
        assert_eq!(
            at("run").list(ctx)?["u"],
            Member::Dataset(at("run/u").info(ctx)?)
        );
        assert_fails(ctx, at("run/u").list(ctx), Format, &["that is a dataset"])?;
        assert_fails(
            ctx,
            at("run").info(ctx),
            Format,
            &["that is a group", "\"words\""],
        )?;

        let group = at("new/group")
            .attribute("<naïve> & \"odd\"", "a\nb")
            .attribute("names", ["x", ""]);
        let group = group
            .attribute("small", 7u8)
            .attribute("ratio", 0.1f32)
            .attribute("on", true);
        let group = group
            .attribute("wave", Complex::new(1.0, -1.0))
            .attribute("box", [[1, 2], [3, 4]]);
        group
            .attribute("none", Vec::<f64>::new())
            .attribute("long", vec![1.0; 7500])
            .write_attributes(ctx)?;
        root.iter()
            .fold(at("copy"), |copy, (name, value)| {
                copy.attribute(name, value.clone())
            })
            .write_attributes(ctx)?;
        at("/").attribute("title", "new").write_attributes(ctx)?;
        at("run/u").attribute("scale", 2.0).write_attributes(ctx)?;
        at("run/u")
            .attribute("units", "mK")
            .write(ctx, &Array::<f32>::new(ctx.team(), "u", 5)?)?;

        let refuse = |file: Hdf5, kind, words: &[&str]| {
            assert_fails(ctx, file.write_attributes(ctx), kind, words)
        };
        refuse(
            at("/").attribute("a", vec![0u8; 60_001]),
            InvalidArgument,
            &["dataset"],
        )?;
        refuse(
            at("/").attribute("a", "a\0b"),
            InvalidArgument,
            &["zero byte"],
        )?;
        refuse(at("/").attribute("", 1), InvalidArgument, &["name"])?;
        refuse(
            at("/").attribute("a", of_dataset.get("mesh").unwrap().clone()),
            InvalidArgument,
            &["copied"],
        )?;
        refuse(
            at("/").attribute("a", ctx.team().unit()),
            Mismatch,
            &["\"a\": 0", "\"a\": 1"],
        )?;
        for name in ["outside", "outside/new"] {
            assert_refused(
                ctx,
                at(name).attribute("a", 1).write_attributes(ctx),
                InvalidInput,
                &["other.h5"],
            )?;
        }
        once(ctx, || python("h5py", SCRIPT, dir, &["check"]))
    })
}
