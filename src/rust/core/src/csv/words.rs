//! Looks for words in an excerpt, without parsing it.

use gpurs_array::{Error, Kind, Result};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const BLOCK: usize = 1 << 18;

/// Whether each of the words occurs anywhere in a file. `share(count, search)` must call `search`
/// on each of `0..count`, and may do so in parallel.
pub fn find_words(
    path: &Path,
    words: &[&[u8]],
    share: impl FnOnce(usize, &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()>,
) -> Result<Vec<bool>> {
    let unreadable =
        |error: io::Error| Kind::Input.error(format!("a chunk cannot be read back: {error}"));
    let len = path.metadata().map_err(unreadable)?.len() as usize;
    let most = BLOCK + words.iter().map(|word| word.len()).max().unwrap_or(0);
    let found: Vec<AtomicBool> = words.iter().map(|_| AtomicBool::new(false)).collect();
    share(len.div_ceil(BLOCK), &|index| {
        let (mut file, mut text) = (File::open(path).map_err(unreadable)?, Vec::new());
        text.try_reserve_exact(most).map_err(|_| Error::host_shortage(most))?;
        text.resize(most.min(len - index * BLOCK), 0);
        file.seek(SeekFrom::Start((index * BLOCK) as u64)).map_err(unreadable)?;
        file.read_exact(&mut text).map_err(unreadable)?;
        for (word, found) in words.iter().zip(&found).filter(|pair| !pair.1.load(Relaxed)) {
            found.fetch_or(memchr::memmem::find(&text, word).is_some(), Relaxed);
        }
        Ok(())
    })?;
    Ok(found.into_iter().map(AtomicBool::into_inner).collect())
}
