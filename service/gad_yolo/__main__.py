from gad_yolo.cli import main

main(prog_name="gad-yolo")
