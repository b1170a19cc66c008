use crate::support::*;

every_dialect!(only [postgres]:
    our_columns_have_airbytes_types,
    columns_are_named_as_airbyte_names_them,
    tables_and_schemas_are_named_as_airbyte_names_them,
    source_naming_keeps_case_and_shortens_between_characters,
);

fn our_columns_have_airbytes_types(db: &Db) {
    let bare = Stream::new("bare");
    db.sync(&[&bare]).with("undeclared_fields", "drop").run([bare.record("{}")]).succeeded();
    let types: Vec<String> = db.columns(&db.table(&bare)).into_values().collect();
    assert_eq!(types, ["character varying", "timestamp with time zone", "jsonb", "bigint"]);
    assert_eq!(
        db.number("SELECT count(*) FROM pg_attribute WHERE attrelid = 'bare'::regclass AND attnum > 0 AND attnotnull"),
        4
    );
}

fn assert_columns(db: &Db, naming: &str, names: &[(&str, &str)]) {
    let stream = Stream::new("named").fields(names.iter().map(|(field, _)| (field, Kind::Text)));
    db.sync(&[&stream]).with("naming", naming).run([stream.record("{}")]).succeeded();
    let columns: Vec<String> = db.columns(&db.table(&stream)).into_keys().skip(4).collect();
    assert_eq!(columns, names.iter().map(|(_, column)| *column).collect::<Vec<_>>());
}

fn columns_are_named_as_airbyte_names_them(db: &Db) {
    let (long, shortened) = ("a".repeat(70), "a".repeat(54) + "_20717984");
    let names = [
        ("userId", "userId"),
        ("USERID", "USERID_1"),
        ("First  Name", "First_Name"),
        ("Crème-brûlée", "Creme_brulee"),
        ("2nd", "_2nd"),
        ("名前", "__"),
        ("住所", "___1"),
        ("select", "select"),
        ("xmin", "xmin_1"),
        ("_airbyte_raw_id", "_airbyte_raw_id_1"),
        (&long, &shortened),
    ];
    assert_columns(db, "airbyte", &names);
}

fn source_naming_keeps_case_and_shortens_between_characters(db: &Db) {
    let long = "名".repeat(30);
    assert_columns(db, "source", &[("Id", "Id"), ("id", "id"), ("say \"hi\"", "say \"hi\"")]);

    let stream = Stream::new("long").field(&long, Kind::Text);
    db.sync(&[&stream]).with("naming", "source").run([stream.record("{}")]).succeeded();
    let column = db.data_columns(&db.table(&stream)).remove(0);
    assert!(column.starts_with(&("名".repeat(18) + "_")) && column.len() <= 63, "{column}");
}

fn tables_and_schemas_are_named_as_airbyte_names_them(db: &Db) {
    use sha1::{Digest, Sha1};

    let (namespace, schema) = (db.namespace("Süd-Ost"), db.namespace("Sud_Ost"));
    let streams = ["Order Items", "Order-Items", "2024"].map(|name| Stream::new(name).namespace(&namespace));
    db.sync(&streams.each_ref()).run(streams.iter().map(|stream| stream.record("{}"))).succeeded();

    let hash = &hex::encode(Sha1::digest(format!("{schema}&airbyte&Order-Items")))[..3];
    let tables: Vec<String> = db.tables_in(&schema).into_iter().filter(|name| !name.starts_with("_airbyte_")).collect();
    assert_eq!(tables, ["Order_Items", &format!("Order_Items_{hash}"), "_2024"]);
}
