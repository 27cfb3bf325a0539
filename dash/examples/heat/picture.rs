//! The plate as a PNG.

use std::path::Path;

use dash::{Context, Error, Matrix, Result};

/// A larger plate is sampled, so that unit 0 never holds more than a picture's worth.
const MAX_SIDE: usize = 1024;

/// Collective.
pub fn save(ctx: &Context, plate: &Matrix<f64>, hottest: f64, path: &Path) -> Result<()> {
    let size = plate.shape()[0];
    let side = size.min(MAX_SIDE);
    plate.read(ctx, |plate| {
        if ctx.team().unit() != 0 {
            return Ok(());
        }
        let points: Vec<_> = (0..side * side)
            .map(|pixel| [pixel / side, pixel % side].map(|i| i * size / side))
            .collect();
        let pixels: Vec<u8> = plate
            .gather(&points)?
            .into_iter()
            .flat_map(|heat| colour(heat / hottest))
            .collect();
        write(path, side as u32, &pixels)
            .map_err(|cause| Error::other(format!("cannot write {path:?}: {cause}")))
    })
}

/// Black through red and yellow to white.
fn colour(share: f64) -> [u8; 3] {
    [0.0, 1.0, 2.0].map(|channel| (255.0 * (3.0 * share - channel).clamp(0.0, 1.0)) as u8)
}

fn write(path: &Path, side: u32, pixels: &[u8]) -> std::result::Result<(), png::EncodingError> {
    let mut encoder = png::Encoder::new(std::fs::File::create(path)?, side, side);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()
}
