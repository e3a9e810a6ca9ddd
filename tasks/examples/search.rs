//! Semantic search: `cargo run --release --example search -- "How do I bake bread?" < passages.txt`

use std::error::Error;

use sinew_tasks::Pipeline;

fn main() -> Result<(), Box<dyn Error>> {
    let query = std::env::args().nth(1).ok_or("give a query, and a passage on each line of standard input")?;
    let passages: Vec<String> = std::io::stdin().lines().collect::<Result<_, _>>()?;

    let encoder = Pipeline::open("hf:sentence-transformers/all-MiniLM-L6-v2")?;
    let query = encoder.embed(query)?;
    let vectors = encoder.embed_all(passages.iter().map(String::as_str))?;

    let mut hits: Vec<_> = vectors.iter().map(|vector| query.cosine(vector)).zip(&passages).collect();
    hits.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (similarity, passage) in hits.iter().take(5) {
        println!("{similarity:.3}  {passage}");
    }
    Ok(())
}
