"""The command that searches a database's concepts."""

from typing import Annotated

from typer import Argument, Option

from ohdsi_rarefeat.cli import options


def concepts(
    text: Annotated[list[str], Argument(metavar="TEXT", help="Words of a name, the start of a code, or a concept id.")],
    cdm: options.Cdm = None,
    cdm_schema: options.CdmSchema = None,
    vocabulary_schema: options.VocabularySchema = None,
    limit: Annotated[int, Option(help="How many matches to show, up to 200.")] = 25,
    source_vocabularies: Annotated[
        str, Option(metavar="NAMES", help="How to read rows that have only a source value.")
    ] = "ICD9CM,ICD10CM",
    min_cell_count: Annotated[int | None, Option(min=1, help="The site's threshold, if above 5.")] = None,
) -> None:
    """Search names and codes, and count the persons who have each."""
    import ohdsi_rarefeat as rf
    from ohdsi_rarefeat.cli.display import print_table
    from ohdsi_rarefeat.study.concepts import search_concepts

    names = source_vocabularies.replace(",", " ").split()
    with rf.connect(cdm, cdm_schema=cdm_schema, vocabulary_schema=vocabulary_schema) as database:
        found = search_concepts(
            " ".join(text), database, limit=limit, min_cell_count=min_cell_count, source_vocabularies=names
        )
    if found.empty:
        print("Nothing matches. Try fewer words, or the start of a word or a code.")
        return
    persons = [f"<{-n}" if n < 0 else f"{n:,}" for n in found.persons]
    shown = found.assign(concept_id=found.concept_id.astype("string").fillna(""), persons=persons)
    headings = ["Concept id", "Vocabulary", "Code", "Name", "Domain", "Standing", "Persons"]
    print_table(headings, shown.itertuples(index=False))
    print("Persons include descendants and sub-codes, as a concept set does.")
    if (n_more := found.attrs["n_matches"] - len(found)) > 0:
        print(f"{n_more:,} more are not shown. Add a word, or raise --limit.")
