import scenes


def test_the_window_detects_signed_addresses_and_takes_a_fresh_token(analyst, tmp_path, home):
    images, valid = scenes.save(tmp_path, *scenes.pair(), driver="COG"), ["sig=0pen5esame"]
    with scenes.serving(tmp_path, lambda request: valid[0] not in request.path and 403) as (server, requests):
        analyst.open(*(f"{server}/{image.name}?{valid[0]}" for image in images))
        assert scenes.near(analyst.session.project.queue(1)[0])
        valid[0] = "sig=n3wT0ken"
        analyst.choose("give_tokens")
        analyst.answer(f"{server}/?{valid[0]}")
        analyst.until(lambda: any(valid[0] in request for request in requests))
        analyst.settle()
        assert not analyst.dialogs()
        analyst.window.close()
    stored = b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert b"0pen5esame" not in stored
    assert b"n3wT0ken" not in stored
