"""Open rigged heads in Blender: play their animation, and draw docs/images/heads.jpg.

    python benchmarks/artist_blender.py DATA OUT

It needs the packages bpy and pillow, which may be in an environment of their own, and the command
gmapkit on the PATH. DATA is as for artist.py. The GLB files and the picture stay in OUT.
"""

import math
import subprocess
import sys
from pathlib import Path

import bpy
import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIZE = (300, 380)
SCAN, ICT = "meshes/closed_eye_scan/head.obj", "meshes/ict_generic_neutral_mesh.obj"
# A label, the weights of keys, and the camera's angle.
SCAN_POSES = [
    ("The scan", {}, 0),
    ("translate: smile", {"smile": 1}, 0),
    ("translate: age 70", {"old": 1}, 25),
    ("rig: jawOpen, browInnerUp", {"jawOpen": 0.45, "browInnerUp": 1}, 25),
    ("rig: mouthPucker, browDown", {"mouthPucker": 1, "browDownLeft": 1, "browDownRight": 1}, 0),
]
ICT_POSES = [
    ("ICT's head", {}, 0),
    ("translate: smile", {"smile": 1}, 0),
    ("rig: eyeBlinkLeft, mouthSmileLeft", {"eyeBlinkLeft": 1, "mouthSmileLeft": 0.6}, 25),
    ("rig: jawOpen, tongueOut", {"jawOpen": 0.45, "tongueOut": 1}, 25),
    ("rig: eyeLookOut, eyeLookIn", {"eyeLookOutLeft": 0.8, "eyeLookInRight": 0.8}, 0),
]
# ICT's head comes without its material library.
ICT_COLOURS = {
    "M_Face M_BackHead": "Kd 0.5 0.33 0.25",
    "M_GumsTongue": "Kd 0.5 0.12 0.12",
    "M_Teeth": "Kd 0.85 0.82 0.72",
    "M_ScleraLeft M_ScleraRight": "Kd 0.8 0.8 0.8",
    "M_IrisLeft M_IrisRight": "Kd 0.05 0.12 0.2",
    "M_LacrimalFluid M_EyeBlend M_EyeOcclusion": "d 0",
    "M_EyeLashes": "Kd 0.02 0.01 0.01\nd 0.3",
}


def gmapkit(*arguments):
    subprocess.run(["gmapkit", *map(str, arguments), "--force"], check=True, capture_output=True)


def coloured(source, out):
    library = (
        f"newmtl {n}\n{text}\n" for names, text in ICT_COLOURS.items() for n in names.split()
    )
    (out / "ict.mtl").write_text("".join(library))
    (out / "ict.obj").write_bytes(b"mtllib ict.mtl\n" + source.read_bytes())
    return out / "ict.obj"


def prepared(source, out):
    """Rig a head, add two edits as keys, and import it."""
    rigged, edited = (out / f"{source.stem}_{name}.glb" for name in ("rigged", "edited"))
    (out / "take.csv").write_text("time,jawOpen,eyeBlinkLeft\n0,0,0\n1,1,0\n2,0,1\n")
    gmapkit("rig", source, "-o", rigged, "--animate", out / "take.csv")
    for name, target in (("smile", "expression=smile"), ("old", "age=70")):
        gmapkit("translate", rigged, "--to", target, "--name", name, "-o", out / f"{name}.glb")
        rigged = (out / f"{name}.glb").replace(edited)
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(edited))
    return next(each for each in bpy.data.objects if each.type == "MESH")


def positions(head):
    mesh = head.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    return np.array([head.matrix_world @ vertex.co for vertex in mesh.vertices])


def play(head):
    keys, scene = head.data.shape_keys.key_blocks, bpy.context.scene
    print(f"Blender {bpy.app.version_string} shows {len(keys) - 1} keys")
    scene.frame_set(0)
    rest = positions(head)
    for seconds in (0.5, 1, 2):
        scene.frame_set(round(seconds * scene.render.fps))
        weights = {key.name: round(key.value, 3) for key in keys[1:] if key.value}
        moved = np.count_nonzero((positions(head) != rest).any(axis=1))
        print(f"  at {seconds} s: {weights}, and {moved:,} vertices have moved")
    head.data.shape_keys.animation_data_clear()


def clear_corneas(head):
    """ICT's eyeballs are opaque without their textures."""
    names, points = [each.name for each in head.data.materials], positions(head)
    for ball in (names.index(name) for name in names if name.startswith("M_Sclera")):
        polygons = [each for each in head.data.polygons if each.material_index == ball]
        middles = np.array([points[list(each.vertices)].mean(axis=0) for each in polygons])
        away = np.linalg.norm(middles - middles[middles[:, 1].argmin()], axis=1)
        for index in np.flatnonzero(away < 0.22 * away.max()):
            polygons[index].material_index = names.index("M_EyeBlend")


def pose(head, weights):
    for key in head.data.shape_keys.key_blocks[1:]:
        key.value = weights.get(key.name, 0)


def pictures(head, poses, out):
    pose(head, {})
    clear_corneas(head)
    points, scene = positions(head), bpy.context.scene
    nose = points[points[:, 1].argmin()]
    reach = points[:, 2].max() - nose[2]
    scene.render.engine, scene.cycles.samples = "CYCLES", 24
    scene.render.resolution_x, scene.render.resolution_y = SIZE
    scene.render.film_transparent, scene.view_settings.view_transform = True, "Standard"
    scene.world = bpy.data.worlds.new("world")
    scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (0.4, 0.4, 0.4, 1)
    bpy.ops.object.light_add(type="SUN", rotation=(1.0, 0, -0.45))
    bpy.context.object.data.energy, bpy.context.object.data.angle = 2.6, 0.5
    bpy.ops.object.camera_add()
    scene.camera = camera = bpy.context.object
    camera.data.type, camera.data.ortho_scale = "ORTHO", 1.6 * reach
    for label, weights, degrees in poses:
        pose(head, weights)
        angle = math.radians(degrees)
        camera.rotation_euler = (math.pi / 2, 0, angle)
        camera.location = nose + reach * np.array(
            [3 * math.sin(angle), 0.5 - 3 * math.cos(angle), 0]
        )
        scene.render.filepath = str(out / "frame.png")
        bpy.ops.render.render(write_still=True)
        cell, drawn = (
            Image.new("RGB", (SIZE[0], SIZE[1] + 30), "white"),
            Image.open(out / "frame.png"),
        )
        cell.paste(drawn, mask=drawn)
        place, font = (SIZE[0] / 2, SIZE[1] + 14), ImageFont.load_default(16)
        ImageDraw.Draw(cell).text(place, label, "black", font, "mm")
        yield np.asarray(cell)


if __name__ == "__main__":
    data, out = (Path(text).resolve() for text in sys.argv[1:])
    out.mkdir(exist_ok=True)
    rows = []
    for source, poses in ((data / SCAN, SCAN_POSES), (coloured(data / ICT, out), ICT_POSES)):
        play(head := prepared(source, out))
        rows.append(np.hstack(list(pictures(head, poses, out))))
    Image.fromarray(np.vstack(rows)).save(out / "heads.jpg", quality=88)
